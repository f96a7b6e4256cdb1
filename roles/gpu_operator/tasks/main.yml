---
- name: Plan, or confirm the play's plan, and take the cluster's lock if there is work
  aliquot.gpu.plan:
    role: gpu_operator
  register: __aliquot_plan
  notify: Give back the cluster's lock, taken for gpu_operator

- name: Prepare a privileged namespace
  aliquot.gpu.prerequisites:
    component: gpu_operator

- name: Go through each release line that lies on the way
  aliquot.gpu.route:

- name: Hold every node if the driver is to restart
  aliquot.gpu.driver:
    state: held

- name: Converge the GPU Operator's release
  aliquot.gpu.release:
    component: gpu_operator

- name: Point the time-sliced nodes at their profiles
  aliquot.gpu.select_profiles:
    component: gpu_operator

- name: Clear the held nodes and restart their driver one at a time, with a proof if admission is on
  aliquot.gpu.driver:
    state: restarted

- name: Wait for validated GPUs on the pinned driver, pool by pool
  aliquot.gpu.gate:
    name: gpu_operator
