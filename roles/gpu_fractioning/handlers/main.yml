---
- name: Give back the cluster's lock, taken for gpu_fractioning
  aliquot.gpu.unlock:
