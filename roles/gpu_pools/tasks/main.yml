---
- name: Plan, or confirm the play's plan, and take the cluster's lock if there is work
  aliquot.gpu.plan:
    role: gpu_pools
  register: __aliquot_plan
  notify: Give back the cluster's lock, taken for gpu_pools

- name: Stop here if the pools need no release
  ansible.builtin.meta: end_role
  when: '"gpu_pools" not in __aliquot_plan.outline.steps'

- name: Converge the pools' profiles, node overlays and admission policy
  aliquot.gpu.release:
    component: gpu_pools

- name: Point the time-sliced nodes at their profiles, and make the others whole
  aliquot.gpu.select_profiles:
    component: gpu_pools

- name: Wait until each time-sliced node offers its GPUs times its replicas
  aliquot.gpu.gate:
    name: gpu_pools
