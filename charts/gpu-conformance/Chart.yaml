apiVersion: v2
name: gpu-conformance
description: A namespace and the narrow RBAC with which aliquot's conformance suite runs.
type: application
version: 0.1.0
