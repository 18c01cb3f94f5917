ansible_connection: local
ansible_python_interpreter: "{{ ansible_playbook_python }}"
out: "{{ playbook_dir }}/out"
domain: cluster.example
cores_by_kind: {head: 16, cpu: 128, gpu: 64}
