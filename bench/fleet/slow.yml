# A run that mostly waits, as one that installs packages does. No engine can shorten the 30 seconds of sleep.
- name: Wait on slow commands
  hosts: all
  gather_facts: false
  tasks:
    - name: Stand in for three package installs
      command: sleep 10
      changed_when: false
      loop: [compiler, scheduler, drivers]
    - name: Make the settings folder
      file: {path: /etc/cluster, state: directory, mode: "0755"}
    - name: List the components
      copy: {dest: /etc/cluster/components, content: "compiler scheduler drivers\n", mode: "0644"}
