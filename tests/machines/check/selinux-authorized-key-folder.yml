# A new ~/.ssh gets the policy's ssh_home_t.
- hosts: all
  gather_facts: false
  tasks:
    - raw: useradd -m keyholder
    - ansible.posix.authorized_key:
        user: keyholder
        key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA x
    - raw: stat -c %C /home/keyholder/.ssh
      register: label
    - assert: {that: "':ssh_home_t:' in label.stdout"}
