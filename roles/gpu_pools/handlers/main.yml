---
- name: Give back the cluster's lock, taken for gpu_pools
  aliquot.gpu.unlock:
