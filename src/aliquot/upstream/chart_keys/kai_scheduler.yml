---
# Source: kai-scheduler/KAI-Scheduler@v0.16.8 deployments/kai-scheduler/values.yaml deployments/kai-scheduler/templates
- version: v0.16.8
  added:
    .: _test admission binder crdupgrader defaultPriorityClasses defaultQueue defaultShard global
      kaiConfigDeployer nodescaleadjuster numaPlacementExporter operator podgroupcontroller podgrouper
      postCleanup prometheus queuecontroller scheduler topologyMigration
    _test: renderKaiConfig
    admission: affinity* cdi certSecretName enabled gpuFractionRuntimeClassName gpuPodRuntimeClassName image
      name podDisruptionBudget ports resources*
    admission.image: name pullPolicy tag
    admission.podDisruptionBudget: enabled maxUnavailable
    admission.ports: metricsPort probePort webhookPort
    binder: affinity* cdiEnabled enabled image name plugins* ports resourceReservationImage
      resourceReservationPodResources* resources* runtimeClassName
    binder.image: name pullPolicy tag
    binder.ports: metricsPort
    binder.resourceReservationImage: name pullPolicy tag
    crdupgrader: image resources*
    crdupgrader.image: name pullPolicy registry tag
    defaultPriorityClasses: enabled
    defaultQueue: childName childResources createDefaultQueue parentName parentResources
    defaultQueue.childResources: cpu gpu memory
    defaultQueue.childResources.cpu: limit overQuotaWeight quota
    defaultQueue.childResources.gpu: limit overQuotaWeight quota
    defaultQueue.childResources.memory: limit overQuotaWeight quota
    defaultQueue.parentResources: cpu gpu memory
    defaultQueue.parentResources.cpu: limit overQuotaWeight quota
    defaultQueue.parentResources.gpu: limit overQuotaWeight quota
    defaultQueue.parentResources.memory: limit overQuotaWeight quota
    defaultShard: enabled
    global: affinity* blockNvidiaVisibleDevices clusterAutoscaling fips gpuSharing imagePullPolicy
      imagePullSecrets* jsonLog leaderElection namespaceLabelSelector* nodePoolLabelKey nodeSelector*
      podLabelSelector* podSecurityContext* registry requireDefaultPodAntiAffinityTerm resourceReservation
      securityContext* tag tolerations* vpa*
    global.resourceReservation: appLabel namespace namespaceLabels* serviceAccount
    kaiConfigDeployer: enabled image resources*
    kaiConfigDeployer.image: name pullPolicy registry tag
    nodescaleadjuster: affinity* image labels* resources* scalingPodImage scalingPodNamespace
    nodescaleadjuster.image: name pullPolicy tag
    nodescaleadjuster.scalingPodImage: name pullPolicy tag
    numaPlacementExporter: affinity* driftResyncInterval enabled image nodeSelector* pollInterval resources*
      tolerations*
    numaPlacementExporter.image: name pullPolicy tag
    operator: burst image logLevel metricsBindAddress probeBindAddress qps replicaCount resources*
    operator.image: name pullPolicy tag
    podgroupcontroller: affinity* enabled image resources*
    podgroupcontroller.image: name pullPolicy tag
    podgrouper: affinity* enabled image queueLabelKey resources*
    podgrouper.image: name pullPolicy tag
    postCleanup: enabled image resources* serviceAccountName
    postCleanup.image: name pullPolicy tag
    prometheus: enabled externalPrometheusUrl
    queuecontroller: affinity* certSecretName enabled image resources*
    queuecontroller.image: name pullPolicy tag
    scheduler: actions* affinity* args* enabled image placementStrategy plugins* ports resources*
      scenarioSearchBudgets*
    scheduler.image: name pullPolicy tag
    scheduler.ports: metricsPort
    topologyMigration: enabled image resources*
    topologyMigration.image: name pullPolicy tag

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/values.yaml deployments/kai-scheduler/templates
- version: v0.17.0
  added:
    .: kaiConfig openshift
    global: priorityClassName
    global.resourceReservation: createNamespace createServiceAccount
    kaiConfig: render
    numaPlacementExporter: podResourcesHostPath podResourcesSocket sysfsHostPath
    podgrouper: genericKartaFallback podDisruptionBudget
    podgrouper.podDisruptionBudget: enabled maxUnavailable
    scheduler: goMemLimit goMemLimitRatio podDisruptionBudget
    scheduler.podDisruptionBudget: enabled maxUnavailable
  removed:
    .: _test
    _test: renderKaiConfig
    admission: certSecretName
    queuecontroller: certSecretName

# Source: kai-scheduler/KAI-Scheduler@008ac1a4 deployments/kai-scheduler/values.yaml
# Unconfirmed: no v0.18 or v0.19 tag could be read. These are the keys by which that file differs from v0.17.0.
- version: v0.18.0
  basis: the chart v0.17.0 and the defaults of a later commit
  added:
    .: gpu-fractioning*
    binder: podDisruptionBudget
    binder.podDisruptionBudget: enabled maxUnavailable
    global: daemonsetsTolerations* fipsMode gpuSharingMode nvFractions
    global.nvFractions: set
    podgrouper: args*
    prometheus: serviceMonitor
    prometheus.serviceMonitor: enabled
    queuecontroller: podDisruptionBudget
    queuecontroller.podDisruptionBudget: enabled maxUnavailable
  removed:
    global: fips
