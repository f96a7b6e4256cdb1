---
# One cluster. Check it with `aliquot validate -i hosts.yml`; docs/reference/variables.md lists every variable.
gpu_clusters:
  hosts:
    research:  # Recorded on the cluster at the first install. A run under another name is refused.
      # A context of your kubeconfig. The current context is never used.
      aliquot_context: research-admin
      # aliquot_kubeconfig: ~/.kube/research

      # The versions, from pins/, and how GPUs are shared: NvFractions, HamiCore, NonMemoryEnforced or Disabled.
      aliquot_pins: 2026-12
      aliquot_sharing_mode: NvFractions

      # Pods choose a leaf queue with the label kai.scheduler/queue. A limit that is left out is unlimited.
      aliquot_queues:
        - name: science
          gpu: {quota: 4}
        - name: vision
          parent: science
          namespaces: [vision]
          gpu: {quota: 2.5, limit: 4}
          memory: {quota: 256Gi}
        - name: speech
          parent: science
          gpu: {quota: 1.5}

      # Your own Helm values are merged last.
      # aliquot_kai_scheduler_values:
      #   operator: {replicaCount: 2}
