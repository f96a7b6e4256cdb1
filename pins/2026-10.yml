---
format_version: 1
description: The first set with NvFractions, as public guides describe it. It has known issues.
gpu_operator: v26.7.1
driver: "615.71.09"
kai_scheduler: v0.18.6
gpu_fractioning: v0.1.8
hami_isolator: 1.1.0-chart
