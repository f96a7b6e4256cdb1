# Upstream's keys and defaults at v0.17. releases.py has what differs in v0.16 and v0.18.
openshift: false

global:
  registry: ghcr.io/kai-scheduler/kai-scheduler
  tag: ""
  fips: false
  imagePullPolicy: IfNotPresent
  imagePullSecrets: []
  gpuSharing: false
  blockNvidiaVisibleDevices: false
  clusterAutoscaling: false
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  namespaceLabelSelector: {}
  podLabelSelector: {}
  nodePoolLabelKey: ""
  securityContext: {}
  leaderElection: false
  jsonLog: false
  resourceReservation:
    namespace: kai-resource-reservation
    serviceAccount: kai-resource-reservation
    appLabel: kai-resource-reservation
    namespaceLabels: {}
    createNamespace: true
    createServiceAccount: true

operator: {replicaCount: 1, image: {name: operator}}
admission: {enabled: true, image: {name: admission}, affinity: {}, gpuFractionRuntimeClassName: nvidia, cdi: false}
binder: {enabled: true, image: {name: binder}, affinity: {}, plugins: {}, resourceReservationImage: {name: resourcereservation}}
scheduler: {enabled: true, image: {name: scheduler}, affinity: {}, placementStrategy: binpack, args: {}, plugins: {}, actions: {}}
podgrouper: {enabled: true, image: {name: podgrouper}, affinity: {}, queueLabelKey: kai.scheduler/queue}
podgroupcontroller: {enabled: true, image: {name: podgroupcontroller}, affinity: {}}
queuecontroller: {enabled: true, image: {name: queuecontroller}, affinity: {}}
nodescaleadjuster:
  image: {name: nodescaleadjuster}
  scalingPodImage: {name: scalingpod}
  scalingPodNamespace: kai-scale-adjust
  affinity: {}

crdupgrader: {image: {name: crd-upgrader}}
topologyMigration: {enabled: true, image: {name: crd-upgrader}}
kaiConfigDeployer: {enabled: true, image: {name: crd-upgrader}}
postCleanup: {enabled: true, image: {name: crd-upgrader}}
kaiConfig: {render: false}
prometheus: {enabled: false}

defaultShard: {enabled: true}
defaultPriorityClasses: {enabled: true}
defaultQueue:
  createDefaultQueue: true
  parentName: default-parent-queue
  childName: default-queue
  parentResources: &resources
    gpu: &surplus-only {quota: 0, limit: -1, overQuotaWeight: 1}
    cpu: *surplus-only
    memory: *surplus-only
  childResources: *resources
