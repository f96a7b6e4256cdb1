---
- name: Prepare a privileged namespace
  aliquot.gpu.prerequisites:
    component: gpu_operator

- name: Converge the GPU Operator's release
  aliquot.gpu.release:
    component: gpu_operator

- name: Point the time-sliced nodes at their profiles
  aliquot.gpu.select_profiles:
    component: gpu_operator

- name: Wait for validated GPUs on the pinned driver, pool by pool
  aliquot.gpu.gate:
    name: gpu_operator
