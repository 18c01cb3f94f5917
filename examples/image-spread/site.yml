# Builds an image once for each architecture, and spreads it to the masters.
#   callsheet playbook -i INVENTORY site.yml -e store=FOLDER
# The inventory needs the groups `builders` and `masters`. The store is a folder on the controller.
- name: Sort the hosts by architecture
  hosts: builders:masters
  gather_subset: [platform]
  tasks:
    - name: Join the architecture's group
      group_by: {key: "arch_{{ ansible_facts.architecture }}"}
      changed_when: false

- name: Build each image on the first builder that can
  hosts: builders
  gather_facts: false
  vars:
    is_chosen: "{{ inventory_hostname == groups['arch_' ~ ansible_facts.architecture] | select('in', groups.builders) | first }}"
  tasks:
    - name: Leave the work to the chosen builders
      meta: end_host
      when: not is_chosen | bool
    - name: Send the sources
      copy: {src: scheduler.sh, dest: /srv/build/, mode: "0755"}
    - name: Build the image
      image: {sources: [/srv/build/scheduler.sh], dest: /srv/build/scheduler.tar}
    - name: Bring it to the controller
      fetch: {src: /srv/build/scheduler.tar, dest: "{{ store }}/scheduler-{{ ansible_facts.architecture }}.tar", flat: true}

- name: Spread the images
  hosts: masters
  gather_facts: false
  tasks:
    - name: Send the image for this architecture
      copy: {src: "{{ store }}/scheduler-{{ ansible_facts.architecture }}.tar", dest: /srv/images/, mode: "0644"}
      notify: Unpack the image
  handlers:
    - name: Unpack the image
      unarchive: {src: "/srv/images/scheduler-{{ ansible_facts.architecture }}.tar", dest: /srv/images, remote_src: true}
