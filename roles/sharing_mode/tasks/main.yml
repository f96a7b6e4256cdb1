---
- name: Plan, or confirm the play's plan, and take the cluster's lock if there is work
  aliquot.gpu.plan:
    role: sharing_mode
  register: __aliquot_plan
  notify: Give back the cluster's lock, taken for sharing_mode

- name: Confirm that a half-GPU pod is treated as the mode promises
  aliquot.gpu.gate:
    name: sharing_mode

- name: Remove the enforcer of the previous mode
  aliquot.gpu.remove_old_enforcer:
