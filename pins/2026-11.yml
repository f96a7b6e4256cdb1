---
format_version: 1
description: NvFractions with the fixes that followed its first release.
gpu_operator: v26.7.2
driver: "615.71.09"
kai_scheduler: v0.18.9
gpu_fractioning: v0.1.9
hami_isolator: 1.1.0-chart

# What upstream released up to this set, for `aliquot pins compare` and preflight. Ignored in your own copy.
upstream:
  other_versions:
    kai_scheduler: [v0.18.7]
  defaults:
    - {component: gpu_fractioning, since: v0.1.9, key: mpsd's memory limit, before: 256Mi, after: 1Gi}
