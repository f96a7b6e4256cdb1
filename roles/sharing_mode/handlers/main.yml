---
- name: Give back the cluster's lock, taken for sharing_mode
  aliquot.gpu.unlock:
