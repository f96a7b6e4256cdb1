---
- name: Give back the cluster's lock, taken for hami_isolator
  aliquot.gpu.unlock:
