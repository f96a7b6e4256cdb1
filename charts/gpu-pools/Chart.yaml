apiVersion: v2
name: gpu-pools
description: Time-slicing profiles, Karpenter NodeOverlays and an admission policy for pools of GPU nodes.
type: application
version: 0.1.0
appVersion: "0.1.0"
# The -0 admits a vendor's suffix, as in v1.34.1-eks-3cfe0ce. What the stack needs is preflight's to judge.
kubeVersion: ">=1.25.0-0"
keywords: [gpu, kai-scheduler, aliquot]
