# Each host's own facts, derived when they are read.
kind: "{{ group_names | select('in', cores_by_kind) | first }}"
addresses: "{{ ports | items2dict(key_name='net', value_name='address') }}"
best_net: "{{ 'fabric' if 'fabric' in addresses else 'admin' }}"
card: "{{ {'name': inventory_hostname, 'kind': kind, 'rack': rack, 'addresses': addresses} }}"

# Tables of the whole cluster. Each one reads every host, and any host may read it.
directory: "{{ groups.all | sort | map('extract', hostvars, 'card') | list }}"
racks: >-
  {%- set members = {} -%}
  {%- for entry in directory -%}
  {%-   set _ = members.setdefault(entry.rack, []).append(entry.name) -%}
  {%- endfor -%}
  {{ members }}
