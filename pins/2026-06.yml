---
format_version: 1
description: KAI's first long-term line with fractions. No memory enforcement.
gpu_operator: v26.3.3
driver: "580.126.20"
kai_scheduler: v0.16.8
