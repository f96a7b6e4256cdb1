---
- name: Validate the inventory, check the cluster and plan
  aliquot.gpu.preflight:
  register: __aliquot_plan

- name: Take no lock if there is nothing to change
  ansible.builtin.meta: end_role
  when: not __aliquot_plan.outline.has_work

- name: Take the cluster's lock, and confirm the plan
  aliquot.gpu.lock:
  register: __aliquot_plan
  notify: Give the cluster's lock back
