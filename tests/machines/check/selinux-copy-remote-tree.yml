# A tree copied with remote_src keeps its source's labels.
- hosts: all
  gather_facts: false
  tasks:
    - raw: mkdir -p /tmp/site/sub && echo x >/tmp/site/sub/page && chcon -R -t httpd_sys_content_t /tmp/site
    - copy: {src: /tmp/site/, dest: /srv/site/, remote_src: true}
    - raw: stat -c %C /srv/site/sub/page
      register: label
    - assert: {that: "':httpd_sys_content_t:' in label.stdout"}
