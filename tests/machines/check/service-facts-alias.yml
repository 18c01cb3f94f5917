# The alias of a running unit has the state "active".
- hosts: all
  gather_facts: false
  tasks:
    - service_facts:
    - assert: {that: "ansible_facts.services['sshd.service'].state == 'active'"}
