# Run by tools/cross-agent on the aarch64 agent. It writes only under `scratch`.
- hosts: emulated
  tasks:
    - file: {path: "{{ scratch }}/etc", state: directory, mode: "0750"}
    - copy: {content: "one\ntwo\n", dest: "{{ scratch }}/etc/list", mode: "0640"}
    - lineinfile: {path: "{{ scratch }}/etc/list", regexp: ^t, line: three}
    - lineinfile: {path: "{{ scratch }}/etc/list", regexp: ^t, line: three}
      register: again
    - stat: {path: "{{ scratch }}/etc/list"}
      register: list
    - command: cat {{ scratch }}/etc/list
      register: shown
    - assert:
        that:
          - ansible_facts.architecture == 'aarch64'
          - again is not changed
          - list.stat.mode == '0640'
          - list.stat.checksum == (shown.stdout ~ '\n') | hash('sha1')
          - shown.stdout_lines == ['one', 'three']
