---
- name: Plan, or confirm the play's plan, and take the cluster's lock if there is work
  aliquot.gpu.plan:
    role: tenancy
  register: __aliquot_plan
  notify: Give back the cluster's lock, taken for tenancy

- name: Stop here if there are no queues
  ansible.builtin.meta: end_role
  when: '"tenancy" not in __aliquot_plan.outline.steps'

- name: Label the teams' namespaces
  aliquot.gpu.prerequisites:
    component: tenancy

- name: Give the teams' namespaces the Pod Security level that the mode needs, or their old one
  aliquot.gpu.pod_security:
    restore: true

- name: Converge the queues and their binding
  aliquot.gpu.release:
    component: tenancy

- name: Remove the labels that no longer apply, and delete the retired queues
  aliquot.gpu.retire:
  when: __aliquot_plan.outline.edits | length > 0 or __aliquot_plan.outline.steps.tenancy.retires | length > 0

- name: Compare the quotas with the GPUs, which a new cluster's nodes did not show to preflight
  aliquot.gpu.quotas:
  when: __aliquot_plan.outline.steps.tenancy.action == "install"
