---
- name: Label the teams' namespaces
  aliquot.gpu.prerequisites:
    component: tenancy

- name: Converge the queues
  aliquot.gpu.release:
    component: tenancy
