---
- name: Give back the cluster's lock, taken for gpu_operator
  aliquot.gpu.unlock:
