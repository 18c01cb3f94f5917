# /mnt/view shows the new source.
- hosts: all
  gather_facts: false
  tasks:
    - raw: mkdir -p /srv/old /srv/new && echo old >/srv/old/id && echo new >/srv/new/id
    - ansible.posix.mount: {path: /mnt/view, src: /srv/old, fstype: none, opts: bind, state: mounted}
    - ansible.posix.mount: {path: /mnt/view, src: /srv/new, fstype: none, opts: bind, state: mounted}
    - raw: cat /mnt/view/id
      register: seen
    - assert: {that: seen.stdout | trim == 'new'}
