# What a large playbook does between its real tasks: decide, remember, check and include. No host is contacted.
- name: Decide to do nothing
  hosts: all
  gather_facts: false
  vars:
    family: "{{ 'suse' if slot % 7 == 0 else 'debian' }}"
    services: [clock, logs, scheduler, storage]
    retired: []
  tasks:
    - name: Remember this host's place
      set_fact:
        place: "{{ rack }}-{{ slot }}"
        handled: []
    - name: Check the inventory
      assert:
        that:
          - slot is integer
          - family in ['debian', 'suse']
        quiet: true
    - name: Prepare a system that no host runs
      when: family == 'redhat'
      block:
        - name: Add the repository
          command: /bin/false
        - name: Add its key
          command: /bin/false
        - name: Refresh the index
          command: /bin/false
    - name: Look at each service
      include_tasks: service.yml
      loop: "{{ services }}"
      loop_control:
        loop_var: service
    - name: Check that every service was looked at
      assert:
        that: handled == services
        quiet: true
