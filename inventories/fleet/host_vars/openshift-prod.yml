---
# On OpenShift the GPU Operator belongs to OLM, and is only verified.
aliquot_platform: openshift
