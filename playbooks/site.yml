---
- name: Converge the GPU sharing stack
  hosts: gpu_clusters
  gather_facts: false
  connection: local
  force_handlers: true  # the lock is given back after a failure too
  roles:
    - {role: aliquot.gpu.unchanged, tags: [preflight, unchanged]}
    - {role: aliquot.gpu.gpu_operator, tags: [gpu_operator]}
    - {role: aliquot.gpu.gpu_pools, tags: [gpu_pools]}
    - {role: aliquot.gpu.gpu_fractioning, tags: [gpu_fractioning]}
    - {role: aliquot.gpu.hami_isolator, tags: [hami_isolator]}
    - {role: aliquot.gpu.kai_scheduler, tags: [kai_scheduler]}
    - {role: aliquot.gpu.sharing_mode, tags: [sharing_mode]}
    - {role: aliquot.gpu.tenancy, tags: [tenancy]}
