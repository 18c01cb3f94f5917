# With path "swap", a new src replaces the line.
- hosts: all
  gather_facts: false
  tasks:
    - ansible.posix.mount: {path: swap, src: "{{ item }}", fstype: swap, opts: sw, state: present, fstab: /tmp/swaptab}
      loop: [/srv/first, /srv/second]
    - raw: cat /tmp/swaptab
      register: table
    - assert: {that: "'/srv/first' not in table.stdout"}
