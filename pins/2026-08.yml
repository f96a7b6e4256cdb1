---
format_version: 1
description: The first set with HamiCore.
gpu_operator: v26.7.0
driver: "595.91.07"
kai_scheduler: v0.17.0
hami_isolator: 1.1.0-chart

# What upstream released up to this set, for `aliquot pins compare` and preflight. Ignored in your own copy.
upstream:
  other_versions:
    driver: ["580.173.02"]
  operator_lines:
    "26.7": {kubernetes: ["1.33", "1.37"], containerd: ["2.0", "2.3"]}
  defaults:
    - {component: gpu_operator, since: v26.7.0, key: driver.version, before: "580.126.20", after: "595.91.07",
       remark: aliquot pins it}
    - {component: gpu_operator, since: v26.7.0, key: toolkit.version, before: v1.19.1, after: v1.20.0}
    - {component: gpu_operator, since: v26.7.0, key: devicePlugin.version, before: v0.19.3, after: v0.20.0}
    - {component: gpu_operator, since: v26.7.0, key: dcgmExporter.serviceMonitor.enabled,
       before: "false", after: "true"}
  retired:
    - {component: kai_scheduler, since: v0.17.0, key: admission.certSecretName}
    - {component: kai_scheduler, since: v0.17.0, key: queuecontroller.certSecretName}
