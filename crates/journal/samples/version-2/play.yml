- hosts: all
  gather_facts: false
  handlers:
    - {name: restart, command: "true"}
  tasks:
    - {name: say, shell: "cat said", register: said}
    - block:
        - {name: configure, shell: "true {{ now(utc=true) }} {{ 1000000 | random }}", notify: restart}
      always:
        - debug:
    - {name: check, shell: "[ -e fixed ] || { echo not yet >&2; exit 1; }"}
    - {name: wait, shell: "[ -e go ] || { touch waits-{{ inventory_hostname }}; sleep 60; }"}
    - debug: {msg: "it said {{ said.stdout }}"}
