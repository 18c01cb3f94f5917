# One run configures machines of both architectures, each of which reads the other's facts.
- hosts: all
  vars: {ansible_user: deploy}
  become: true
  tasks:
    - user: {name: worker, uid: 4300}
    - copy:
        dest: /etc/peers
        content: "{{ ansible_play_hosts | map('extract', hostvars, 'ansible_architecture') | join(' ') }}"
        owner: worker
    - copy:
        dest: /etc/systemd/system/worker.service
        content: "[Service]\nUser=worker\nExecStart=sleep 900\n[Install]\nWantedBy=multi-user.target\n"
    - systemd: {name: worker, state: started, enabled: true, daemon_reload: true}
    - {systemd: {name: worker, state: started, enabled: true}, register: again}
    - sysctl: {name: vm.swappiness, value: 13}
    - {raw: uname -m; cat /etc/peers; echo; stat -c %u /etc/peers; sysctl -n vm.swappiness, register: seen}
    - assert:
        that:
          - again is not changed
          - again.status.ActiveState == 'active'
          - seen.stdout_lines == [ansible_architecture, 'x86_64 aarch64', '4300', '13']
