- hosts: all
  gather_facts: false
  tasks:
    - raw: getenforce; mkdir -p /var/www /srv/l/tree/sub; cd /srv/l; echo a >tree/sub/f; echo k=v >odd; chcon -t httpd_sys_content_t odd; tar cf a.tar tree; useradd -m ada
    - setup: {gather_subset: "!all,!min,selinux", filter: ansible_selinux}
    - copy: {content: "x\n", dest: /var/www/index.html}
    - copy: {content: "x\n", dest: /etc/ssh/ssh_host_new_key, mode: "0600"}
    - copy: {content: "x\n", dest: /srv/l/typed, setype: etc_t, seuser: user_u}
    - copy: {content: "k=w\n", dest: /srv/l/odd, backup: true}
    - copy: {src: /srv/l/odd, dest: /etc/copied, remote_src: true}
    - copy: {src: /srv/l/tree, dest: /var/www/, remote_src: true}
    - copy: {content: "x\n", dest: /srv/l/refused, setype: nosuch_t}
    - template: {src: label.j2, dest: /etc/cron.d/templated}
    - lineinfile: {path: /srv/l/odd, line: more}
    - lineinfile: {path: /var/www/new/conf, line: more, create: true}
    - blockinfile: {path: /etc/hosts, block: 192.0.2.1 a}
    - replace: {path: /srv/l/typed, regexp: x, replace: "y"}
    - ini_file: {path: /etc/ssh/a.ini, section: s, option: o, value: v, setype: tmp_t}
    - file: {path: /srv/l/tree, setype: public_content_t, recurse: true}
    - file: {path: /srv/l/tree, setype: public_content_t, recurse: true}
    - file: {path: /srv/l/tree/sub, setype: _default, seuser: _default}
    - file: {path: /var/www/a/b, state: directory, selevel: "s0:c1"}
    - file: {path: /var/www/link, src: /srv/l/typed, state: link, setype: bin_t, follow: false}
    - file: {path: /var/www/touched, state: touch}
    - unarchive: {src: /srv/l/a.tar, dest: /var/www/a, remote_src: true, setype: var_t}
    - assemble: {src: /srv/l/tree/sub, dest: /etc/ssh/assembled}
    - authorized_key: {user: ada, key: ssh-ed25519 AAAAC3NzaA}
    - user: {name: bob, uid: 4200, generate_ssh_key: false}
    - cron: {name: a, job: "true", user: root, cron_file: job}
    - sysctl: {name: vm.swappiness, value: 12, sysctl_file: /etc/sysctl.d/60.conf}
    - pam_limits: {domain: ada, limit_type: soft, limit_item: core, value: "1"}
    - mount: {path: /data, src: tmpfs, fstype: tmpfs, state: mounted}
    - hostname: {name: other, use: debian}
    - raw: find /srv/l /var/www /home/ada/.ssh /home/bob /etc/{copied,hosts,hostname,fstab,cron.d,ssh/*new_key,ssh/a*,sysctl.d/60*,security/limits.conf} -printf '%p %Z\n' | sed 's/odd[.].*~/backup/' | sort
      # Its failed `copy` leaves the file behind.
      vars: {only_under_ansible: ["/srv/l/refused system_u:object_r:var_t:s0"]}
