# reboot waits for a new boot, also for a user who needs sudo, and the next task reaches the host.
- hosts: all
  gather_facts: false
  vars: {ansible_user: deploy}
  become: true
  tasks:
    - {command: cat /proc/sys/kernel/random/boot_id, register: before}
    - reboot: {msg: "it's \"time\"", test_command: systemctl is-active ssh, reboot_timeout: 1200}
    - {command: cat /proc/sys/kernel/random/boot_id, register: after}
    - assert: {that: before.stdout != after.stdout}
