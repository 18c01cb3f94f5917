- name: List the queues
  ansible.builtin.template:
    src: queues.conf.j2
    dest: "{{ root }}/etc/queues.conf"
    mode: "0644"
  notify: Reload the scheduler
