- name: Name the unit
  set_fact:
    unit: "{{ service }}@{{ place }}"
    handled: "{{ handled + [service] }}"
- name: Stop a retired service
  command: /bin/false
  when: service in retired
- name: Remove its files
  command: /bin/false
  when: service in retired and family == 'debian'
- name: Move it off a spare slot
  command: /bin/false
  when: slot < 0
- name: Pin its version
  command: /bin/false
  when: pinned_versions is defined
- name: Check the unit's name
  assert:
    that: unit.startswith(service)
    quiet: true
