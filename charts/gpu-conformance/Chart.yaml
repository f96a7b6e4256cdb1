apiVersion: v2
name: gpu-conformance
description: A namespace and the narrow RBAC with which aliquot's conformance suite runs, and a CronJob that runs it.
type: application
version: 0.1.0
