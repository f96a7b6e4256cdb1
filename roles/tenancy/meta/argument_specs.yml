---
# Written by `make generate` from the inventory schema.
argument_specs:
  main:
    short_description: Apply the queues, and label the teams' namespaces.
    options:
      aliquot_context:
        type: raw
        description: Required. The kubeconfig context of the cluster. The current context is never used.
      aliquot_kubeconfig:
        type: raw
        description: Path of the kubeconfig. By default KUBECONFIG, then ~/.kube/config.
      aliquot_pins:
        type: raw
        description: Required. A shipped pin set such as 2026-11, or the path of your own pin file.
      aliquot_sharing_mode:
        type: raw
        description: Required. How GPUs are shared, and what enforces a share. One of NonMemoryEnforced,
          HamiCore, NvFractions, Disabled.
      aliquot_queues:
        type: raw
        description: KAI queues in the short form.
      aliquot_queue_files:
        type: raw
        description: Files of existing Queue manifests, applied with KAI's own meaning.
      aliquot_allow:
        type: raw
        description: Consent to a disruption, bound to its target. A refusal prints the line to add.
