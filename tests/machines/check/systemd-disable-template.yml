# Disabling a template disables its enabled instances.
- hosts: all
  gather_facts: false
  tasks:
    - raw: cd /etc/systemd/system && printf '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n' >job@.service && systemctl --no-reload enable job@one
    - systemd: {name: job@.service, enabled: false}
    - raw: ls /etc/systemd/system/multi-user.target.wants
      register: links
    - assert: {that: "'job@one' not in links.stdout"}
