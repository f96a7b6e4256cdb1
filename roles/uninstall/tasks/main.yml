---
- name: List what would go, refuse if tenants run, and take the cluster's lock
  aliquot.gpu.plan_uninstall:
  register: __aliquot_uninstall
  notify: Give the cluster's lock back after uninstalling

- name: Remove the release of the queues, which keeps the queues
  aliquot.gpu.remove:
    component: tenancy

- name: Remove KAI and its webhooks, so that no new fraction starts
  aliquot.gpu.remove:
    component: kai_scheduler

- name: Remove the HAMi isolator
  aliquot.gpu.remove:
    component: hami_isolator

- name: Stop the fractioning daemons, then remove their operator
  aliquot.gpu.remove:
    component: gpu_fractioning

- name: Give namespaces their Pod Security level back, and nodes their whole GPUs
  aliquot.gpu.undo_edits:

- name: Remove the pools' policy and node overlays
  aliquot.gpu.remove:
    component: gpu_pools

- name: Remove the GPU Operator and its driver
  aliquot.gpu.remove:
    component: gpu_operator

- name: Delete idle reservation pods, and queues and CRDs if told to
  aliquot.gpu.sweep:
