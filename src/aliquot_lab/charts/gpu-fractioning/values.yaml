# Upstream's keys and defaults.
global: {fipsMode: "off"}
images:
  operator: {repository: ghcr.io/kai-scheduler/gpu-fractioning/operator, tag: "", pullPolicy: IfNotPresent}
  fractiond: {repository: ghcr.io/kai-scheduler/gpu-fractioning/fractiond, tag: "", pullPolicy: IfNotPresent}
  metricsd: {repository: ghcr.io/kai-scheduler/gpu-fractioning/metricsd, tag: "", pullPolicy: IfNotPresent}
  mpsd: {repository: ghcr.io/kai-scheduler/gpu-fractioning/mpsd, tag: "", pullPolicy: IfNotPresent}

# The controller and the hook Job.
replicaCount: 1
imagePullSecrets: []
nodeSelector: {}
tolerations: []
affinity: {}
crdUpgrader: {enabled: true}
skipGpuStackVersionChecks: false
metrics: {enabled: true, port: 8080}
prometheus: {enabled: false}
openshift: {enabled: auto, securityContextConstraints: {create: true}}

# The daemons.
runtimeClassName: nvidia
supportSmSharing: true
daemonTolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
daemonServiceAccount: {create: true, name: ""}
fractioningAgent: {logLevel: "", criSocketPath: ""}
metricsAgent: {enabled: true, metricNames: {}}
mpsd: {auditLog: true}
