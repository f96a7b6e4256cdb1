---
format_version: 1
description: The first set with NvFractions, as public guides describe it. It has known issues.
gpu_operator: v26.7.1
driver: "615.71.09"
kai_scheduler: v0.18.6
gpu_fractioning: v0.1.8
hami_isolator: 1.1.0-chart

# What upstream released up to this set, for `aliquot pins compare` and preflight. Ignored in your own copy.
upstream:
  other_versions:
    driver: ["610.57.04"]
  defaults:
    - {component: gpu_operator, since: v26.7.1, key: toolkit.version, before: v1.20.0, after: v1.20.1}
    - {component: gpu_operator, since: v26.7.1, key: devicePlugin.version, before: v0.20.0, after: v0.20.1}
    - {component: kai_scheduler, since: v0.18.0, key: the sharing mode, before: Disabled, after: NonMemoryEnforced,
       remark: aliquot always sends the declared mode}
    - {component: kai_scheduler, since: v0.18.0, key: the hooks' image, before: crd-upgrader, after: helm-hooks,
       remark: a mirror needs it}
    - {component: kai_scheduler, since: v0.18.0, key: init containers count towards a queue's use,
       before: "false", after: "true"}
  retired:
    - {component: kai_scheduler, since: v0.18.0, key: global.gpuSharing, advice: aliquot_sharing_mode sets the mode}
    - {component: kai_scheduler, since: v0.18.0, key: global.fips, advice: use global.fipsMode}
  hazards:
    - {component: driver, since: "615.0",
       what: "on H100, the next MIG change can fail (Xid 119) until the node reboots"}
