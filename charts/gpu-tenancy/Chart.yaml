apiVersion: v2
name: gpu-tenancy
description: KAI Scheduler queues in human units, and a policy that binds each queue to its namespaces.
type: application
version: 0.1.0
