---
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
