---
- name: Check the clusters and plan, writing nothing
  hosts: gpu_clusters
  gather_facts: false
  connection: local
  check_mode: true
  diff: true
  roles:
    - {role: aliquot.gpu.preflight, tags: [preflight]}
