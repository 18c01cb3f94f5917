# A zone operation with immediate is refused.
- hosts: all
  gather_facts: false
  tasks:
    - raw: systemctl start firewalld
    - ansible.posix.firewalld: {zone: extra, permanent: true, immediate: true, state: present}
      register: outcome
      ignore_errors: true
    - assert: {that: outcome is failed}
