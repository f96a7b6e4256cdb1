---
# Four clusters. What they share is in group_vars/, and what differs in host_vars/.
gpu_clusters:
  hosts:
    eks-prod:
    rke2-lab:
    openshift-prod:
    airgap:
