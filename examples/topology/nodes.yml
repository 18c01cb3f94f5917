- name: Derive every node's own hosts file
  hosts: all
  gather_facts: false
  tasks:
    - name: Render it, and keep its digest
      set_fact:
        hosts_digest: "{{ lookup('template', 'hosts.j2') | hash('sha256') }}"
    - name: Make the output folder
      file: {path: "{{ out }}", state: directory, mode: "0755"}
      run_once: true
    - name: List the digests
      template: {src: digests.j2, dest: "{{ out }}/digests", mode: "0644"}
      run_once: true
