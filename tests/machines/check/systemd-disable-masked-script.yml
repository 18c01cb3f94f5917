# A masked init script is disabled (its start links go).
- hosts: all
  gather_facts: false
  tasks:
    - raw: |
        printf '#!/bin/sh\n### BEGIN INIT INFO\n# Provides: old\n# Default-Start: 2 3 4 5\n# Default-Stop: 0 1 6\n### END INIT INFO\n' >/etc/init.d/old && chmod +x /etc/init.d/old && update-rc.d old defaults && ln -s /dev/null /etc/systemd/system/old.service
    - systemd: {name: old, enabled: false}
      register: outcome
    - assert: {that: outcome is changed}
