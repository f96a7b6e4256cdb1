---
# Source: Project-HAMi/KAI-resource-isolator@09c0bb90 chart/kai-resource-isolator/values.yaml
# Unconfirmed: no tag could be read. That commit is on a branch, and may have keys that 1.1.0 lacks.
- version: 1.1.0-chart
  basis: the defaults of a development branch
  added:
    .: fullnameOverride global image librarySync monitor nameOverride namespaceOverride paths rbac service tls
      webhook
    global: imagePullSecrets* imageRegistry
    image: pullPolicy registry repository tag
    librarySync: nodeSelector* podAnnotations* podLabels* priorityClassName resources* tolerations*
    monitor: enabled legacyMetrics metricsPort nodeSelector* podAnnotations* podLabels* priorityClassName
      resources* resyncInterval runtimeClassName service serviceMonitor tolerations* updateInterval
    monitor.service: annotations* labels* port type
    monitor.serviceMonitor: enabled interval labels* scrapeTimeout
    paths: containerVgpuMount hostInstallBase
    rbac: create
    service: port type
    tls: certManager patch
    tls.certManager: enabled
    tls.patch: enabled image imageNew nodeSelector* runAsUser tolerations*
    tls.patch.image: pullPolicy registry repository tag
    tls.patch.imageNew: pullPolicy registry repository tag
    webhook: failurePolicy gpuShareResources nodeSelector* podAnnotations* podDisruptionBudget podLabels*
      replicaCount resources* tolerations*
    webhook.podDisruptionBudget: maxUnavailable minAvailable
