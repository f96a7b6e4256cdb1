---
- name: Plan, or confirm the play's plan, and take the cluster's lock if there is work
  aliquot.gpu.plan:
    role: gpu_fractioning
  register: __aliquot_plan
  notify: Give back the cluster's lock, taken for gpu_fractioning

- name: Stop here in any mode but NvFractions
  ansible.builtin.meta: end_role
  when: __aliquot_plan.outline.mode != "NvFractions"

- name: Prepare a privileged namespace
  aliquot.gpu.prerequisites:
    component: gpu_fractioning

- name: Converge the fractioning operator's release
  aliquot.gpu.release:
    component: gpu_fractioning

- name: Wait for its daemons on every fractional node
  aliquot.gpu.gate:
    name: gpu_fractioning
