---
format_version: 1
description: The first set with HamiCore.
gpu_operator: v26.7.0
driver: "595.91.07"
kai_scheduler: v0.17.0
hami_isolator: 1.1.0-chart
