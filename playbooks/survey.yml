---
- name: Survey the fleet
  hosts: gpu_clusters
  gather_facts: false
  connection: local
  roles:
    - aliquot.gpu.survey
