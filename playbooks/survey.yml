---
- name: Survey the fleet
  hosts: gpu_clusters
  gather_facts: false
  connection: local
  roles:
    - {role: aliquot.gpu.survey, tags: [survey]}
