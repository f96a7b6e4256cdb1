---
# Amazon Linux brings its own driver, which is too old for NvFractions.
aliquot_platform: eks
aliquot_node_image: amazon_linux
aliquot_sharing_mode: HamiCore
aliquot_pools:
  - name: shared
    kind: fractional
    selector: {example.dev/node-type: gpu-shared}
    taints: [{key: example.dev/gpu}]
    autoscaled: true
  - name: whole
    kind: exclusive
    selector: {example.dev/node-type: gpu-whole}
    taints: [{key: example.dev/gpu}]
    autoscaled: true
