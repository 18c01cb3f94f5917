# For real hosts, make the connection `ssh` and the root empty.
ansible_connection: local
root: "{{ lookup('env', 'OUT') | default(playbook_dir ~ '/out', true) }}/{{ inventory_hostname }}"

domain: cluster.example
gpus: 0
slot: "{{ inventory_hostname[1:] }}"
address: "10.20.{{ rack }}.{{ slot }}"
