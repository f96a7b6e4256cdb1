---
format_version: 1
description: NvFractions with the fixes that followed its first release.
gpu_operator: v26.7.2
driver: "615.71.09"
kai_scheduler: v0.18.9
gpu_fractioning: v0.1.9
hami_isolator: 1.1.0-chart
