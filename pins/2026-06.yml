---
format_version: 1
description: KAI's first long-term line with fractions. No memory enforcement.
gpu_operator: v26.3.3
driver: "580.126.20"
kai_scheduler: v0.16.8

# What upstream released up to this set, for `aliquot pins compare` and preflight. Ignored in your own copy.
upstream:
  other_versions:
    gpu_operator: [v25.10.0, v25.10.1, v26.3.0, v26.3.1, v26.3.2]
    driver: ["580.95.05", "580.105.08"]
  operator_lines:
    "25.10": {kubernetes: ["1.30", "1.35"], containerd: ["1.7", "2.2"]}
    "26.3": {kubernetes: ["1.32", "1.36"], containerd: ["1.7", "2.3"]}
  defaults:
    - {component: gpu_operator, since: v26.3.0, key: driver.version, before: "580.105.08", after: "580.126.20",
       remark: aliquot pins it}
    - {component: gpu_operator, since: v26.3.0, key: toolkit.version, before: v1.18.1, after: v1.19.0}
    - {component: gpu_operator, since: v26.3.0, key: devicePlugin.version, before: v0.18.1, after: v0.19.0}
    - {component: gpu_operator, since: v26.3.0, key: ccManager.enabled, before: "false", after: "true"}
    - {component: gpu_operator, since: v26.3.2, key: toolkit.version, before: v1.19.0, after: v1.19.1}
    - {component: gpu_operator, since: v26.3.2, key: devicePlugin.version, before: v0.19.0, after: v0.19.2}
    - {component: gpu_operator, since: v26.3.3, key: devicePlugin.version, before: v0.19.2, after: v0.19.3}
  retired:
    - {component: gpu_operator, since: v26.3.0, key: operator.initContainer}
