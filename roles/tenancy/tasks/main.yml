---
- name: Plan, or confirm the play's plan, and take the cluster's lock if there is work
  aliquot.gpu.plan:
    role: tenancy
  register: __aliquot_plan
  notify: Give back the cluster's lock, taken for tenancy

- name: Label the teams' namespaces
  aliquot.gpu.prerequisites:
    component: tenancy

- name: Give the teams' namespaces the Pod Security level that the mode needs, or their old one
  aliquot.gpu.pod_security:
    restore: true

- name: Converge the queues
  aliquot.gpu.release:
    component: tenancy
