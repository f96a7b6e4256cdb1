---
- name: Give the cluster's lock back
  aliquot.gpu.unlock:
