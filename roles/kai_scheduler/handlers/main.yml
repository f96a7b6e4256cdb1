---
- name: Give back the cluster's lock, taken for kai_scheduler
  aliquot.gpu.unlock:
