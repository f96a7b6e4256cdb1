---
- name: Plan, or confirm the play's plan, and take the cluster's lock if there is work
  aliquot.gpu.plan:
    role: hami_isolator
  register: __aliquot_plan
  notify: Give back the cluster's lock, taken for hami_isolator

- name: Let the teams' namespaces take the isolator's host paths
  aliquot.gpu.pod_security:

- name: Stop here in any mode but HamiCore
  ansible.builtin.meta: end_role
  when: __aliquot_plan.outline.mode != "HamiCore"

- name: Prepare a privileged namespace
  aliquot.gpu.prerequisites:
    component: hami_isolator

- name: Converge the isolator's release
  aliquot.gpu.release:
    component: hami_isolator

- name: Wait for its library on every fractional node, and for its webhook
  aliquot.gpu.gate:
    name: hami_isolator
