---
# Source: kai-scheduler/gpu-fractioning@a98717ee operator/charts/values.yaml
# Unconfirmed: no tag could be read. That commit is from about v0.1.9, and what its templates pass on whole is inferred.
- version: v0.1.3
  basis: the defaults of a commit near v0.1.9
  added:
    .: affinity* crdUpgrader daemonServiceAccount daemonTolerations* fractioningAgent fullnameOverride global
      imagePullSecrets* images leaderElect metrics metricsAgent* mpsd nameOverride nodeSelector* openshift
      prometheus replicaCount resources runtimeClassName serviceAccount skipGpuStackVersionChecks
      supportSmSharing tolerations*
    crdUpgrader: backoffLimit enabled resources*
    daemonServiceAccount: annotations* create name
    fractioningAgent: criSocketPath logLevel
    global: fipsMode
    images: fractiond metricsd mpsd operator
    images.fractiond: pullPolicy repository tag
    images.metricsd: pullPolicy repository tag
    images.mpsd: pullPolicy repository tag
    images.operator: pullPolicy repository tag
    metrics: enabled port
    mpsd: auditLog
    openshift: enabled securityContextConstraints
    openshift.securityContextConstraints: create
    prometheus: additionalLabels* enabled interval scrapeTimeout
    resources: operator*
    serviceAccount: annotations* create name

# Source: kai-scheduler/gpu-fractioning@a98717ee operator/charts/values.yaml
- version: v0.1.9
  basis: the defaults of a commit near v0.1.9
  added:
    mpsd: resources*
