---
format_version: 1
description: The long-term driver branch r620. The DCGM exporter's metrics have new names.
gpu_operator: v26.7.3
driver: "620.70.06"
kai_scheduler: v0.18.9
gpu_fractioning: v0.1.9
hami_isolator: 1.1.0-chart

# What upstream released up to this set, for `aliquot pins compare` and preflight. Ignored in your own copy.
upstream:
  other_versions:
    kai_scheduler: [v0.19.0]
    driver: ["615.71.10", "620.70.10"]
  defaults:
    - {component: gpu_operator, since: v26.7.3, key: the DCGM exporter, before: "4.8", after: "4.9.0"}
    - {component: kai_scheduler, since: v0.19.0, key: the annotations gpu-fraction.limit and gpu-memory.limit,
       before: ignored, after: read, remark: they set a limit under NvFractions only}
    - {component: kai_scheduler, since: v0.19.0, key: pod-level resources count towards a queue's use,
       before: "false", after: "true"}
  hazards:
    - component: gpu_operator
      since: v26.7.3
      operand: dcgmExporter
      what: >-
        the DCGM exporter's metrics are renamed, some with a new unit, and the series that you have now stop.
        DCGM_FI_DEV_FB_USED (MiB) before v26.7.3 is DCGM_FI_DEV_FB_USED_BYTES from then on, and DCGM_FI_DEV_GPU_UTIL
        (percent) is DCGM_FI_DEV_GPU_UTIL_RATIO. aliquot reads both; make your own alerts and dashboards read both first
