# Upstream's keys and defaults. Versions that change between releases come from releases.py.
platform: {openshift: false}
nfd: {enabled: true, nodefeaturerules: false}
psa: {enabled: false}
cdi: {enabled: true, nriPluginEnabled: false}
mig: {strategy: single}
hostPaths: {rootFS: /, driverInstallDir: /run/nvidia/driver}
clusterPolicy: {deployCR: true}
gpuCluster: {deployCR: false}
extraObjects: []

daemonsets:
  labels: {}
  annotations: {}
  priorityClassName: system-node-critical
  tolerations:
    - &gpu-taint {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  updateStrategy: RollingUpdate
  rollingUpdate: {maxUnavailable: "1"}

validator:
  <<: &component {imagePullPolicy: IfNotPresent, imagePullSecrets: [], env: [], resources: {}}
  repository: nvcr.io/nvidia
  image: gpu-operator
  plugin: {env: []}

operator:
  <<: *component
  repository: nvcr.io/nvidia
  image: gpu-operator
  runtimeClass: nvidia
  priorityClassName: system-node-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - &control-plane {key: node-role.kubernetes.io/control-plane, operator: Equal, value: "", effect: NoSchedule}
  affinity: {}
  upgradeCRD: true
  cleanupCRD: false
  logging: {level: info, timeEncoding: epoch, develMode: false}

driver:
  <<: *component
  enabled: true
  repository: nvcr.io/nvidia
  image: driver
  kernelModuleType: auto
  usePrecompiled: false
  nvidiaDriverCRD: {enabled: false, deployDefaultCR: true, driverType: gpu, nodeSelector: {}}
  startupProbe: {initialDelaySeconds: 60, periodSeconds: 10, timeoutSeconds: 60, failureThreshold: 120}
  rdma: {enabled: false, useHostMofed: false}
  repoConfig: {configMapName: ""}
  certConfig: {name: ""}
  kernelModuleConfig: {name: ""}
  manager: {repository: nvcr.io/nvidia/cloud-native, image: k8s-driver-manager, imagePullPolicy: IfNotPresent, env: []}
  upgradePolicy:
    autoUpgrade: true
    maxParallelUpgrades: 1
    maxUnavailable: 25%
    waitForCompletion: {timeoutSeconds: 0, podSelector: ""}
    gpuPodDeletion: {force: false, timeoutSeconds: 300, deleteEmptyDir: false}
    drain: {enable: false, force: false, podSelector: "", timeoutSeconds: 300, deleteEmptyDir: false}

toolkit:
  <<: *component
  enabled: true
  repository: nvcr.io/nvidia/k8s
  image: container-toolkit
  installDir: /usr/local/nvidia

devicePlugin:
  <<: *component
  enabled: true
  repository: nvcr.io/nvidia
  image: k8s-device-plugin
  args: []
  config: {create: false, name: "", default: "", data: {}}
  mps: {root: /run/nvidia/mps}

gfd: {<<: *component, enabled: true, repository: nvcr.io/nvidia, image: k8s-device-plugin}

dcgmExporter:
  <<: *component
  enabled: true
  repository: nvcr.io/nvidia/k8s
  image: dcgm-exporter
  version: 4.6.0-4.8.3-distroless
  serviceMonitor: {enabled: true, interval: 15s, honorLabels: false, additionalLabels: {}, relabelings: []}

migManager:
  <<: &cloud-native {<<: *component, enabled: true, repository: nvcr.io/nvidia/cloud-native}
  image: k8s-mig-manager
  version: v0.15.0
  config: {default: all-disabled, create: false, name: "", data: {}}

# These reach the ClusterPolicy, and the stand-in operator deploys none of them.
dcgm: {<<: *cloud-native, enabled: false, image: dcgm}
gds: {<<: *cloud-native, enabled: false, image: nvidia-fs}
gdrcopy: {<<: *cloud-native, enabled: false, image: gdrdrv}
nodeStatusExporter: {<<: *component, enabled: false, repository: nvcr.io/nvidia, image: gpu-operator}
sandboxWorkloads: {enabled: false, defaultWorkload: container}
sandboxDevicePlugin: {<<: *component, enabled: true, repository: nvcr.io/nvidia, image: kubevirt-gpu-device-plugin}
kataSandboxDevicePlugin: {<<: *cloud-native, image: nvidia-sandbox-device-plugin}
ccManager: {<<: *cloud-native, image: k8s-cc-manager}
vgpuDeviceManager: {<<: *cloud-native, image: vgpu-device-manager}
vfioManager:
  <<: *cloud-native
  image: k8s-driver-manager
  driverManager: &driver-manager {repository: nvcr.io/nvidia/cloud-native, image: k8s-driver-manager}
vgpuManager: {<<: *component, enabled: false, repository: "", image: vgpu-manager, driverManager: *driver-manager}
draDriver: {repository: nvcr.io/nvidia, image: dra-driver-nvidia-gpu, imagePullSecrets: []}

node-feature-discovery:
  image: {repository: registry.k8s.io/nfd/node-feature-discovery}
  imagePullSecrets: []
  priorityClassName: system-node-critical
  postDeleteCleanup: true
  master: {tolerations: [*control-plane], nodeSelector: {}}
  worker: {tolerations: [*control-plane, *gpu-taint], nodeSelector: {}}
  gc: {enable: true, tolerations: [], nodeSelector: {}}
