- hosts: all
  gather_facts: false
  tasks:
    - {name: say, shell: "cat said", register: said}
    - {name: check, shell: "[ -e fixed ] || { echo not yet >&2; exit 1; }"}
    - {name: wait, shell: "[ -e go ] || sleep 60"}
    - debug: {msg: "it said {{ said.stdout }}"}
