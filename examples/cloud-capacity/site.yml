# Waits until a pool of machines is at its capacity, then for SSH on each, and then uses them.
#   callsheet playbook site.yml -e pool_file=FILE
# `pool_info` stands for a cloud's own module: it reads a JSON file that something else keeps current.
- name: Wait for the pool
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Wait for its capacity
      pool_info: {path: "{{ pool_file }}"}
      register: pool
      until: pool.machines | running | length >= pool.capacity
      retries: 120
      delay: 1
    - name: Wait for SSH
      wait_for: {host: "{{ item.address }}", port: "{{ item.port }}", search_regex: OpenSSH, timeout: 120}
      loop: "{{ pool.machines | running }}"
      loop_control: {label: "{{ item.name }}"}
    - name: Take the machines in
      add_host: {name: "{{ item.name }}", groups: pool, ansible_host: "{{ item.address }}", ansible_port: "{{ item.port }}"}
      loop: "{{ pool.machines | running }}"
      loop_control: {label: "{{ item.name }}"}
      changed_when: false

- name: Use the pool
  hosts: pool
  gather_facts: false
  tasks:
    - name: Tell each machine of its peers
      copy: {content: "{{ groups.pool | join(' ') }}\n", dest: /etc/pool, mode: "0644"}
