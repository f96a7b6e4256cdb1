---
- name: Let the teams' namespaces take the isolator's host paths
  aliquot.gpu.pod_security:

- name: Install the enforcer of HamiCore
  when: __aliquot_plan.outline.mode == "HamiCore"
  block:
    - name: Prepare a privileged namespace
      aliquot.gpu.prerequisites:
        component: hami_isolator

    - name: Converge the isolator's release
      aliquot.gpu.release:
        component: hami_isolator

    - name: Wait for its library on every fractional node, and for its webhook
      aliquot.gpu.gate:
        name: hami_isolator
