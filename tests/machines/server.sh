# Gives a machine the links and storage of a real server, for the comparison of facts.
set -e
for name in nic1 nic2 nic3 ib-0 storage; do ip link add $name type dummy; done
ip link add bond0 type bond mode active-backup miimon 100
ip link set nic1 master bond0
ip link set nic2 master bond0
ip link set bond0 type bond primary nic1
ip link add bond1 type bond mode 802.3ad
ip link add link bond0 name bond0.20 type vlan id 20
ip link add br0 type bridge
ip link set nic3 master br0
ip link set bond1 master br0
ip tuntap add tun0 mode tun
for name in bond0 bond0.20 br0 ib-0 storage; do ip link set $name up; done

ip address add 192.0.2.10/24 brd + dev bond0
ip address add 192.0.2.11/24 brd + dev bond0
ip address add 192.0.2.12/24 dev bond0 label bond0:vip
ip address add 198.51.100.10/25 brd + dev bond0
ip address add 198.51.100.130/26 dev bond0.20
ip address add 203.0.113.10/28 dev br0 label br0:1
ip address add 203.0.113.11/28 dev br0 label br0:1
ip address add 203.0.113.70/28 brd + dev ib-0
ip address add 203.0.113.90/28 brd + dev storage metric 100
ip address add 203.0.113.129 peer 203.0.113.130/30 dev tun0
ip address add 203.0.113.200/32 dev lo
ip address add 2001:db8::10/64 dev storage nodad
ip address add 2001:db8:1::1 peer 2001:db8:1::2/127 dev ib-0 nodad

printf ',100M\n,100M\n,100M\n' | sfdisk -q /dev/sda
printf ',100M\n,100M\n' | sfdisk -q /dev/nvme0n1
udevadm settle
mdadm -q --create /dev/md0 --run --assume-clean --level 1 --raid-devices 2 /dev/sda1 /dev/nvme0n1p1
vgcreate -q data /dev/vdb /dev/sda2
lvcreate -q -L 100M -n scratch data
mkfs.ext4 -q -L scratch /dev/data/scratch
mkfs.ext4 -q /dev/sda3
mkdir -p '/srv/my scratch' /srv/plain /srv/bound /srv/whole
mount /dev/data/scratch '/srv/my scratch'
mount /dev/sda3 /srv/plain
mount --bind /srv/plain/lost+found /srv/bound
mount --bind /srv/plain /srv/whole
udevadm settle
