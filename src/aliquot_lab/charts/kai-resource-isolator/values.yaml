# Upstream's keys and defaults.
global: {imageRegistry: "", imagePullSecrets: []}
image: {registry: docker.io, repository: projecthami/kai-resource-isolator, tag: v1.1.0, pullPolicy: IfNotPresent}
paths: {hostInstallBase: /usr/local, containerVgpuMount: /usr/local/vgpu}

librarySync:
  nodeSelector: {}
  tolerations: &any-taint [{operator: Exists, effect: NoSchedule}]
  priorityClassName: system-node-critical

monitor:
  enabled: false
  nodeSelector: {nvidia.com/gpu.present: "true"}
  tolerations: *any-taint
  priorityClassName: system-node-critical
  runtimeClassName: ""
  serviceMonitor: {enabled: false}

webhook:
  replicaCount: 1
  failurePolicy: Ignore
  nodeSelector: {}
  tolerations: []
  gpuShareResources: nvidia.com/gpu,nvidia.com/gpumem,nvidia.com/gpucores

tls:
  certManager: {enabled: false}
  patch:
    enabled: true
    image: {registry: docker.io, repository: jettech/kube-webhook-certgen, tag: v1.5.2}
    imageNew: {registry: docker.io, repository: liangjw/kube-webhook-certgen, tag: v1.1.1}
    nodeSelector: {}
    tolerations: []
