apiVersion: v2
name: gpu-pools
description: Time-slicing profiles, Karpenter NodeOverlays and an admission policy for pools of GPU nodes.
type: application
version: 0.1.0
