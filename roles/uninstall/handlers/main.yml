---
- name: Give the cluster's lock back after uninstalling
  aliquot.gpu.unlock:
