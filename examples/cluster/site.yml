- name: Give every node the cluster's names
  hosts: all
  gather_facts: false
  roles: [node]

- name: Tell the scheduler about the workers
  hosts: heads
  gather_facts: false
  roles: [scheduler]
