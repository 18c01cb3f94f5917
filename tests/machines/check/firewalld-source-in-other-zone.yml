# ZONE_CONFLICT, and the source stays in work.
- hosts: all
  gather_facts: false
  tasks:
    - raw: systemctl start firewalld
    - ansible.posix.firewalld: {source: 192.0.2.0/28, zone: work, permanent: true, state: enabled}
    - ansible.posix.firewalld: {source: 192.0.2.0/28, zone: trusted, permanent: true, state: enabled}
      register: outcome
      ignore_errors: true
    - assert: {that: outcome is failed}
