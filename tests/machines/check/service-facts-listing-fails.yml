# A warning, and the units that could be listed.
- hosts: all
  gather_facts: false
  tasks:
    - raw: mkdir -p /tmp/busy && printf '#!/bin/sh\n[ $1 = list-unit-files ] && echo timed out >&2 && exit 1\nexec /usr/bin/systemctl "$@"\n' >/tmp/busy/systemctl && chmod +x /tmp/busy/systemctl
    - service_facts:
      environment: {PATH: "/tmp/busy:/usr/bin"}
    - assert: {that: "'ssh.service' in ansible_facts.services"}
