# Ok (sshd is Debian's alias of the enabled ssh.service).
- hosts: all
  gather_facts: false
  tasks:
    - service: {name: sshd, state: started, enabled: true, use: systemd}
      register: outcome
    - assert: {that: outcome is not changed}
