pools:
  - name: whole
    kind: exclusive
    selector: {example.dev/node-type: gpu-whole}
  - name: shared
    kind: fractional
    selector: {example.dev/node-type: gpu-shared}
  - name: dev
    kind: time_sliced
    selector: {example.dev/node-type: gpu-sliced}
    replicas: 4
    karpenter:
      gpu_counts: [1, 4]
      gpu_count_label: karpenter.k8s.aws/instance-gpu-count

policy:
  action: refuse
  sharingMode: HamiCore
