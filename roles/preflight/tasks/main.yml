---
- name: Validate the inventory, check the cluster and plan
  aliquot.gpu.preflight:
  register: __aliquot_plan

- name: Take the cluster's lock if there is work, and plan again
  aliquot.gpu.lock:
  register: __aliquot_plan
  notify: Give the cluster's lock back
