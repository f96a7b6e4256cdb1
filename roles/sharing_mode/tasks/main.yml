---
- name: Confirm that a half-GPU pod is treated as the mode promises
  aliquot.gpu.gate:
    name: sharing_mode

- name: Remove the enforcer of the previous mode
  aliquot.gpu.remove_old_enforcer:
