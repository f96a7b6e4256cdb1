---
- name: Give back the cluster's lock, taken for tenancy
  aliquot.gpu.unlock:
