---
- name: Plan, or confirm the play's plan, and take the cluster's lock if there is work
  aliquot.gpu.plan:
    role: kai_scheduler
  register: __aliquot_plan
  notify: Give back the cluster's lock, taken for kai_scheduler

- name: Prepare the namespaces
  aliquot.gpu.prerequisites:
    component: kai_scheduler

- name: Converge KAI's release, with the sharing mode in its values
  aliquot.gpu.release:
    component: kai_scheduler

- name: Restart KAI's operator if it must find a new CRD
  aliquot.gpu.restart_kai_operator:

- name: Wait for KAI's services and webhooks
  aliquot.gpu.gate:
    name: kai_scheduler
