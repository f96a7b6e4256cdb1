---
format_version: 1
description: Locked from 2026-11 for lab, in NvFractions.
gpu_operator: v26.7.2
gpu_fractioning: v0.1.9
hami_isolator: 1.1.0-chart
kai_scheduler: v0.18.9
driver: 615.71.09
digests:
  charts:
    gpu-operator:v26.7.2: sha256:f4d483c577aaa1461b8051a0fb105f8d463958a430f94a303056760a62ddec53
    gpu-fractioning:v0.1.9: sha256:829ee0ce9b2afae9d4202df75792fbb52d14bfc779c3d3d90740ff620bdbaec4
    kai-scheduler:v0.18.9: sha256:22977b78dc0df8b88094f82e6a7fcfd04a26512597ccf7af8b630382300cba63
  images:
    mirror.example.com/kai-scheduler/gpu-fractioning/fractiond:v0.1.9: sha256:aa58f777a5d8402c1ebd1481e918fa16d7440285b7eb78c75d26feef6dd3bf13
    mirror.example.com/kai-scheduler/gpu-fractioning/metricsd:v0.1.9: sha256:4f63eb0c7eb02efae9a1b43729d6e1999ba84c5e98a7b34fc81104546920e61d
    mirror.example.com/kai-scheduler/gpu-fractioning/mpsd:v0.1.9: sha256:fba52770f131c534d68c9b3402f1414da5a5900de351855a092a45b30e809036
    mirror.example.com/kai-scheduler/gpu-fractioning/operator:v0.1.9: sha256:0a82cb8d3fd485c32e496f0b0e0c191c8d446fcb7212aae543301de635136065
    mirror.example.com/kai-scheduler/kai-scheduler/admission:v0.18.9: sha256:3effae355e764eab19fcfa85bed79baed7ab3c11bab46eebd82c5b3e72eb38df
    mirror.example.com/kai-scheduler/kai-scheduler/binder:v0.18.9: sha256:71529c9cd25728811cb556110fcf6f7c6087f01774c5fe9be1791c311bda4948
    mirror.example.com/kai-scheduler/kai-scheduler/helm-hooks:v0.18.9: sha256:788680bdf1ad84d26c246289dc14b1ab86a71502099203abc27065f9e119c495
    mirror.example.com/kai-scheduler/kai-scheduler/operator:v0.18.9: sha256:d96e0a96708d00503e9f06446d351c0730f2d9b7d7bca506f765d9da18094c70
    mirror.example.com/kai-scheduler/kai-scheduler/podgroupcontroller:v0.18.9: sha256:48894e7c67cf22cd8dc5431bce021457a726035c707c9bae01cc1a2914430162
    mirror.example.com/kai-scheduler/kai-scheduler/podgrouper:v0.18.9: sha256:224269e32d8dcec9e8f7d6c05b7921d9e8e904f8b263578bede2fe48898c9127
    mirror.example.com/kai-scheduler/kai-scheduler/queuecontroller:v0.18.9: sha256:7c67362fbdd375985dc9beaccdc7cb19539b2d2b6d61a53a8d2f3c19e15ebe58
    mirror.example.com/kai-scheduler/kai-scheduler/resourcereservation:v0.18.9: sha256:eacdc7925fc3be67d0f5d546acfe2bc7609dbe52c2adb4758fe00d84fab9f699
    mirror.example.com/kai-scheduler/kai-scheduler/scheduler:v0.18.9: sha256:4136121a17304391348d2f93ace3f529959bafc052ca4d6adeb9532a6bd5f723
    mirror.example.com/library/python:3.13-slim: sha256:f1464428a3cc443025e08cbf2051fe87236f13884880ca0eb7bd52c716d16c28
    mirror.example.com/nfd/node-feature-discovery:v0.19.0: sha256:d3603f450ab4c52e0ed7d48e0553313527e6fb33b1eef02e4472063ab1265480
    mirror.example.com/nvidia/cloud-native/k8s-driver-manager:v0.12.1: sha256:6cd6b7847f3f23626fa6f9132b806a67da93894dfab29a03c6520f5b477039b0
    mirror.example.com/nvidia/cloud-native/k8s-mig-manager:v0.15.0: sha256:8042537ac920f04b227ec2498599f1834322ee761af5d7299dbc468ef8edc4af
    mirror.example.com/nvidia/driver:615.71.09-ubuntu24.04: sha256:01945054f9d2bfdd24a6a3c19fc3c4738e71469b2aee4c4e389c131000b280da
    mirror.example.com/nvidia/gpu-operator:v26.7.2: sha256:4420a6db030f236063eceec3e4522c21c972ad89622558d59686eeff08c39726
    mirror.example.com/nvidia/k8s-device-plugin:v0.20.1: sha256:e433a1bc7316c7bf4ecd0f0b93b2a96f24483b0aa0c3db0417fa8d5ef9532afb
    mirror.example.com/nvidia/k8s/container-toolkit:v1.20.1: sha256:747718b5d4253e0aa4f4a6bb0f115e15e065b36bcca08a12103ff0f967613253
    mirror.example.com/nvidia/k8s/dcgm-exporter:4.6.0-4.8.3-distroless: sha256:a5434db5274037b0db58253be4fbe32f5ccea00cfecda09f7fad87c1204564a2
