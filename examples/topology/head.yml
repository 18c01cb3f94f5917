- name: Describe the cluster on its head node
  hosts: head
  gather_facts: false
  tasks:
    - name: Make the output folder
      file: {path: "{{ out }}", state: directory, mode: "0755"}
    - name: Write the cluster's files
      template: {src: "{{ item }}.j2", dest: "{{ out }}/{{ item }}", mode: "0644"}
      loop: [hosts, nodes.conf, switches.conf]
