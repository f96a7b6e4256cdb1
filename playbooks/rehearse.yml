---
- name: Rehearse a change under load, and go back
  hosts: gpu_clusters
  gather_facts: false
  connection: local
  roles:
    - {role: aliquot.gpu.rehearsal, tags: [rehearsal]}
