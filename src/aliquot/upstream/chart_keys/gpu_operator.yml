---
# Source: NVIDIA/gpu-operator@v25.10.0 deployments/gpu-operator/values.yaml deployments/gpu-operator/templates
- version: v25.10.0
  added:
    .: ccManager cdi daemonsets dcgm dcgmExporter devicePlugin driver fullnameOverride gdrcopy gds gfd global
      hostPaths kataManager mig migManager nameOverride nfd node-feature-discovery nodeStatusExporter operator
      platform psa sandboxDevicePlugin sandboxWorkloads toolkit validator vfioManager vgpuDeviceManager
      vgpuManager
    ccManager: args* defaultMode enabled env image imagePullPolicy imagePullSecrets* repository resources*
      version
    cdi: default enabled
    daemonsets: annotations* labels* priorityClassName rollingUpdate tolerations* updateStrategy
    daemonsets.rollingUpdate: maxUnavailable
    dcgm: args* enabled env* image imagePullPolicy imagePullSecrets* repository resources* version
    dcgmExporter: args* config enabled env* hostPID image imagePullPolicy imagePullSecrets* repository
      resources* service* serviceMonitor* version
    dcgmExporter.config: create data name
    devicePlugin: args* config enabled env* image imagePullPolicy imagePullSecrets* mps repository resources*
      version
    devicePlugin.config: create data* default name
    devicePlugin.mps: root
    driver: args* certConfig* enabled env* image imagePullPolicy imagePullSecrets* kernelModuleConfig*
      kernelModuleType licensingConfig* livenessProbe* manager* nvidiaDriverCRD rdma readinessProbe*
      repoConfig* repository resources* secretEnv startupProbe* upgradePolicy usePrecompiled version
      virtualTopology*
    driver.nvidiaDriverCRD: deployDefaultCR driverType enabled nodeSelector*
    driver.rdma: enabled useHostMofed
    driver.upgradePolicy: autoUpgrade drain gpuPodDeletion maxParallelUpgrades maxUnavailable
      waitForCompletion
    driver.upgradePolicy.drain: deleteEmptyDir enable force podSelector timeoutSeconds
    driver.upgradePolicy.gpuPodDeletion: deleteEmptyDir force timeoutSeconds
    driver.upgradePolicy.waitForCompletion: podSelector timeoutSeconds
    gdrcopy: args* enabled env* image imagePullPolicy imagePullSecrets* repository version
    gds: args* enabled env* image imagePullPolicy imagePullSecrets* repository version
    gfd: args* enabled env* image imagePullPolicy imagePullSecrets* repository resources* version
    global: imagePullSecrets*
    hostPaths: driverInstallDir rootFS
    kataManager: args* config* enabled env* image imagePullPolicy imagePullSecrets* repository resources*
      version
    mig: strategy
    migManager: args* config enabled env* gpuClientsConfig* image imagePullPolicy imagePullSecrets* repository
      resources* version
    migManager.config: create data* default name
    nfd: enabled nodefeaturerules
    node-feature-discovery: featureGates* fullnameOverride gc image imagePullSecrets* master nameOverride
      namespaceOverride postDeleteCleanup priorityClassName* prometheus topologyUpdater worker
    node-feature-discovery.gc: affinity* annotations* deploymentAnnotations* dnsPolicy enable extraArgs*
      extraEnvs* hostNetwork interval livenessProbe nodeSelector* podDisruptionBudget* podSecurityContext*
      port rbac readinessProbe replicaCount resources* revisionHistoryLimit serviceAccount tolerations*
    node-feature-discovery.gc.livenessProbe: failureThreshold* initialDelaySeconds* periodSeconds*
      timeoutSeconds*
    node-feature-discovery.gc.rbac: create
    node-feature-discovery.gc.readinessProbe: failureThreshold* initialDelaySeconds* periodSeconds*
      successThreshold* timeoutSeconds*
    node-feature-discovery.gc.serviceAccount: annotations* create name
    node-feature-discovery.image: pullPolicy repository tag
    node-feature-discovery.master: affinity* annotations* config* denyLabelNs deploymentAnnotations* dnsPolicy
      enable enableTaints extraArgs* extraEnvs* extraLabelNs hostNetwork instance livenessProbe
      nfdApiParallelism nodeSelector* podDisruptionBudget* podSecurityContext* port rbac readinessProbe
      replicaCount resources* resyncPeriod revisionHistoryLimit securityContext* serviceAccount startupProbe
      tolerations*
    node-feature-discovery.master.livenessProbe: failureThreshold* initialDelaySeconds* periodSeconds*
      timeoutSeconds*
    node-feature-discovery.master.rbac: create
    node-feature-discovery.master.readinessProbe: failureThreshold* initialDelaySeconds* periodSeconds*
      successThreshold* timeoutSeconds*
    node-feature-discovery.master.serviceAccount: annotations* create name
    node-feature-discovery.master.startupProbe: failureThreshold* initialDelaySeconds* periodSeconds*
      timeoutSeconds*
    node-feature-discovery.prometheus: enable labels* scrapeInterval
    node-feature-discovery.topologyUpdater: affinity* annotations* config* createCRDs daemonsetAnnotations*
      dnsPolicy enable extraArgs* extraEnvs* hostNetwork kubeletConfigPath kubeletPodResourcesSockPath
      kubeletStateDir livenessProbe nodeSelector* podSecurityContext* podSetFingerprint port rbac
      readinessProbe resources* revisionHistoryLimit securityContext* serviceAccount tolerations*
      updateInterval watchNamespace
    node-feature-discovery.topologyUpdater.livenessProbe: failureThreshold* initialDelaySeconds*
      periodSeconds* timeoutSeconds*
    node-feature-discovery.topologyUpdater.rbac: create
    node-feature-discovery.topologyUpdater.readinessProbe: failureThreshold* initialDelaySeconds*
      periodSeconds* successThreshold* timeoutSeconds*
    node-feature-discovery.topologyUpdater.serviceAccount: annotations* create name
    node-feature-discovery.worker: affinity* annotations* config* daemonsetAnnotations* dnsPolicy enable
      extraArgs* extraEnvs* hostNetwork livenessProbe mountUsrSrc nodeSelector* podSecurityContext* port
      priorityClassName* rbac readinessProbe resources* revisionHistoryLimit securityContext* serviceAccount
      tolerations* updateStrategy*
    node-feature-discovery.worker.livenessProbe: failureThreshold* initialDelaySeconds* periodSeconds*
      timeoutSeconds*
    node-feature-discovery.worker.rbac: create
    node-feature-discovery.worker.readinessProbe: failureThreshold* initialDelaySeconds* periodSeconds*
      successThreshold* timeoutSeconds*
    node-feature-discovery.worker.serviceAccount: annotations* create name
    nodeStatusExporter: args* enabled env* image imagePullPolicy imagePullSecrets* repository resources*
      version
    operator: affinity* annotations* cleanupCRD defaultGPUMode image imagePullPolicy imagePullSecrets*
      initContainer labels* logging nodeSelector* priorityClassName repository resources* runtimeClass
      tolerations* upgradeCRD use_ocp_driver_toolkit version
    operator.initContainer: image imagePullPolicy imagePullSecrets* repository version
    operator.logging: develMode level timeEncoding
    platform: openshift
    psa: enabled
    sandboxDevicePlugin: args* enabled env* image imagePullPolicy imagePullSecrets* repository resources*
      version
    sandboxWorkloads: defaultWorkload enabled
    toolkit: enabled env* image imagePullPolicy imagePullSecrets* installDir repository resources* version
    validator: args* cuda driver env* image imagePullPolicy imagePullSecrets* plugin repository resources*
      toolkit version vfioPCI vgpuDevices vgpuManager
    validator.cuda: env*
    validator.driver: env*
    validator.plugin: env*
    validator.toolkit: env*
    validator.vfioPCI: env*
    validator.vgpuDevices: env*
    validator.vgpuManager: env*
    vfioManager: args* driverManager enabled env* image imagePullPolicy imagePullSecrets* repository
      resources* version
    vfioManager.driverManager: env* image imagePullPolicy repository version
    vgpuDeviceManager: args* config* enabled env* image imagePullPolicy imagePullSecrets* repository
      resources* version
    vgpuManager: args* driverManager enabled env* image imagePullPolicy imagePullSecrets* repository
      resources* version
    vgpuManager.driverManager: env* image imagePullPolicy repository version

# Source: NVIDIA/gpu-operator@v25.10.1 deployments/gpu-operator/values.yaml deployments/gpu-operator/templates
- version: v25.10.1
  added:
    ccManager: env*
    dcgmExporter: hpcJobMapping*

# Source: NVIDIA/gpu-operator@v26.3.0 deployments/gpu-operator/values.yaml deployments/gpu-operator/templates
- version: v26.3.0
  added:
    .: extraObjects* kataSandboxDevicePlugin
    cdi: nriPluginEnabled
    dcgmExporter: hostNetwork
    kataSandboxDevicePlugin: args* enabled env* image imagePullPolicy imagePullSecrets* repository resources*
      version
    sandboxWorkloads: mode
    vgpuManager: kernelModuleConfig*

# Source: NVIDIA/gpu-operator@v26.3.1 deployments/gpu-operator/values.yaml deployments/gpu-operator/templates
- version: v26.3.1
  added:
    ccManager: hostNetwork
    dcgm: hostNetwork
    devicePlugin: hostNetwork
    driver: hostNetwork
    gfd: hostNetwork
    kataManager: hostNetwork
    kataSandboxDevicePlugin: hostNetwork
    migManager: hostNetwork
    nodeStatusExporter: hostNetwork
    sandboxDevicePlugin: hostNetwork
    toolkit: hostNetwork
    validator: hostNetwork
    vfioManager: hostNetwork
    vgpuDeviceManager: hostNetwork
    vgpuManager: hostNetwork

# Source: NVIDIA/gpu-operator@v26.3.2 deployments/gpu-operator/values.yaml deployments/gpu-operator/templates
- version: v26.3.2
  added:
    dcgmExporter: annotations* enablePodLabels enablePodUID podLabelAllowlistRegex*

# Source: NVIDIA/gpu-operator@v26.3.3 deployments/gpu-operator/values.yaml deployments/gpu-operator/templates
- version: v26.3.3

# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/values.yaml deployments/gpu-operator/templates
- version: v26.7.0
  added:
    .: clusterPolicy daemonsets* draDriver gpuCluster
    clusterPolicy: deployCR
    draDriver: computeDomains featureGates* gpus image imagePullPolicy imagePullSecrets* repository version
    draDriver.computeDomains: controller* enabled kubeletPlugin*
    draDriver.gpus: kubeletPlugin*
    driver.nvidiaDriverCRD: nodeSelector
    gpuCluster: deployCR
    hostPaths: kubeletRootDir
    node-feature-discovery: checksumValuesOnly
    node-feature-discovery.gc: hostUsers initContainers* labels* networkPolicy
    node-feature-discovery.gc.networkPolicy: egress* enabled ingress*
    node-feature-discovery.master: hostUsers initContainers* labels* networkPolicy
    node-feature-discovery.master.networkPolicy: egress* enabled ingress*
    node-feature-discovery.topologyUpdater: hostUsers initContainers* labels* networkPolicy
    node-feature-discovery.topologyUpdater.networkPolicy: egress* enabled ingress*
    node-feature-discovery.worker: hostUsers initContainers* labels* networkPolicy ownerRefs
    node-feature-discovery.worker.networkPolicy: egress* enabled ingress*
    operator: env* metrics
    operator.metrics: serviceMonitor*
  removed:
    cdi: default
    daemonsets: annotations labels priorityClassName rollingUpdate tolerations updateStrategy
    daemonsets.rollingUpdate: maxUnavailable
    operator: initContainer
    operator.initContainer: image imagePullPolicy imagePullSecrets repository version
