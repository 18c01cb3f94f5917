# Check mode fails for a module that does not exist.
- hosts: all
  gather_facts: false
  tasks:
    - community.general.modprobe: {name: nosuchmodule}
      check_mode: true
      register: outcome
      ignore_errors: true
    - assert: {that: outcome is failed}
