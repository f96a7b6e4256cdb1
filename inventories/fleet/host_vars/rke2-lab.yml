---
# Argo CD installs the GPU Operator here, with the output of `aliquot values`.
aliquot_platform: rke2
aliquot_gpu_operator_ownership: verify
aliquot_rehearsal: true
