---
- name: Remove the GPU sharing stack
  hosts: gpu_clusters
  gather_facts: false
  connection: local
  force_handlers: true  # the lock is given back after a failure too
  roles:
    - {role: aliquot.gpu.uninstall, tags: [uninstall]}
