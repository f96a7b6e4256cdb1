---
- name: Converge the GPU sharing stack
  hosts: gpu_clusters
  gather_facts: false
  connection: local
  force_handlers: true  # the lock is given back after a failure too
  roles:
    - aliquot.gpu.unchanged
    - aliquot.gpu.gpu_operator
    - aliquot.gpu.gpu_pools
    - aliquot.gpu.gpu_fractioning
    - aliquot.gpu.hami_isolator
    - aliquot.gpu.kai_scheduler
    - aliquot.gpu.sharing_mode
    - aliquot.gpu.tenancy
