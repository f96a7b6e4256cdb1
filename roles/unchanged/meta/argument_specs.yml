---
# Written by `make generate` from the inventory schema.
argument_specs:
  main:
    short_description: If there is nothing to change, wait for every gate in one task and end the play
      for that cluster.
    options:
      aliquot_context:
        type: str
        description: Required. The kubeconfig context of the cluster. The current context is never used.
      aliquot_kubeconfig:
        type: str
        description: Path of the kubeconfig. By default KUBECONFIG, then ~/.kube/config.
      aliquot_pins:
        type: str
        description: Required. A shipped pin set such as 2026-11, or the path of your own pin file.
      aliquot_sharing_mode:
        type: str
        description: Required. How GPUs are shared, and what enforces a share. One of NonMemoryEnforced,
          HamiCore, NvFractions, Disabled.
      aliquot_timeout:
        type: int
        description: Seconds that a Helm hook or a gate may go without progress. By default 600, and 1500
          for the GPU Operator's gate, which may wait for a driver build.
