- name: Make the folders
  ansible.builtin.file:
    path: "{{ root }}/{{ item }}"
    state: directory
    mode: "0755"
  loop: [etc, var/log]

- name: Write the hosts file
  ansible.builtin.template:
    src: hosts.j2
    dest: "{{ root }}/etc/hosts"
    mode: "0644"

- name: Take the time from the head
  ansible.builtin.lineinfile:
    path: "{{ root }}/etc/chrony.conf"
    regexp: "^server "
    line: "server {{ hostvars[groups.heads[0]].address }} iburst"
    create: true
    mode: "0644"
  when: "'workers' in group_names"
