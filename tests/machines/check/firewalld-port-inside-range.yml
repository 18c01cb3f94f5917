# Changed for a port that lies inside an open range.
- hosts: all
  gather_facts: false
  tasks:
    - raw: systemctl start firewalld
    - ansible.posix.firewalld: {port: 6000-6010/tcp, permanent: true, state: enabled}
    - ansible.posix.firewalld: {port: 6005/tcp, permanent: true, state: enabled}
      register: outcome
    - assert: {that: outcome is changed}
