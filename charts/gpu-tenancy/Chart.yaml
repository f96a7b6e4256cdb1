apiVersion: v2
name: gpu-tenancy
description: KAI Scheduler queues, written in human units and with every number set.
type: application
version: 0.1.0
