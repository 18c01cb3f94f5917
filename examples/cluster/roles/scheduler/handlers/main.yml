# A real cluster would use `service` here.
- name: Reload the scheduler
  ansible.builtin.shell: echo reloaded >> {{ (root ~ '/var/log/scheduler.log') | quote }}
