- hosts: all
  gather_facts: false
  tasks:
    # Debian's policy keeps firewalld from answering on D-Bus.
    - raw: setenforce 0
    - firewalld: {service: http, permanent: true, state: enabled}
    - firewalld: {port: 81/tcp, permanent: true, immediate: true, offline: true, state: enabled}
    - firewalld: {port: 82/tcp, state: enabled}
    - raw: systemctl start firewalld
    - firewalld: {service: http, permanent: true, immediate: true, state: enabled}
    - firewalld: {service: https, state: enabled}
    - firewalld: {service: https, permanent: true, immediate: true, state: enabled}
    - firewalld: {service: nosuch, permanent: true, state: enabled}
    - firewalld: {port: 7000-7010/udp, zone: work, permanent: true, immediate: true, state: enabled}
    - firewalld: {port: 81/tcp, permanent: true, state: disabled}
    - firewalld: {protocol: gre, state: enabled, timeout: 3600}
    - firewalld: {rich_rule: "rule family=ipv4 source address=192.0.2.0/24 service name=ftp accept", permanent: true, immediate: true, state: enabled}
    - firewalld: {rich_rule: 'rule service name="ftp" family="ipv4" source address="192.0.2.0/24" accept', permanent: true, state: enabled}
    - firewalld: {source: 198.51.100.0/24, zone: trusted, permanent: true, immediate: true, state: enabled}
    - firewalld: {masquerade: true, zone: dmz, permanent: true, state: enabled}
    - firewalld: {forward: false, zone: dmz, permanent: true, state: enabled}
    - firewalld: {icmp_block: echo-request, zone: dmz, permanent: true, state: enabled}
    - firewalld: {icmp_block_inversion: true, zone: dmz, permanent: true, state: enabled}
    - firewalld: {port_forward: [{port: 80, proto: tcp, toport: 8080}], zone: dmz, permanent: true, state: enabled}
    - firewalld: {zone: extra, permanent: true, state: present}
    - firewalld: {zone: extra, target: DROP, permanent: true, state: present}
    - firewalld: {zone: extra, service: ssh, state: enabled}
    - {firewalld: {service: ssh, zone: work, permanent: true, state: disabled}, check_mode: true}
    - raw: firewall-cmd --list-all-zones | grep -v ':\s*$'; cat /etc/firewalld/zones/*.xml
      # Ansible's offline edit turns a zone's forwarding off.
      vars: {only_under_ansible: ["  forward: no"]}
