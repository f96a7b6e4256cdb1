---
- name: Prove that GPU sharing holds
  hosts: gpu_clusters
  gather_facts: false
  connection: local
  roles:
    - {role: aliquot.gpu.conformance, tags: [conformance]}
