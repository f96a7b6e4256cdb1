---
# Written by `make generate` from the inventory schema.
argument_specs:
  main:
    short_description: Apply the queues, and label the teams' namespaces.
    options:
      aliquot_context:
        type: str
        description: Required. The kubeconfig context of the cluster. The current context is never used.
      aliquot_kubeconfig:
        type: str
        description: Path of the kubeconfig. By default KUBECONFIG, then ~/.kube/config.
      aliquot_pins:
        type: str
        description: Required. A shipped pin set such as 2026-12, or the path of your own pin file.
      aliquot_sharing_mode:
        type: str
        description: Required. How GPUs are shared, and what enforces a share. One of NonMemoryEnforced,
          HamiCore, NvFractions, Disabled.
      aliquot_queues:
        type: list
        elements: dict
        description: KAI queues in the short form.
      aliquot_queue_files:
        type: list
        elements: str
        description: Files of existing Queue manifests, applied with KAI's own meaning.
      aliquot_queue_binding:
        type: str
        description: What the API server does with a pod or a workload whose queue does not list its namespace.
          One of off, warn, deny.
      aliquot_queue_binding_exempt:
        type: list
        elements: str
        description: Namespaces that may use any queue, besides those of the stack and the conformance
          suite.
      aliquot_retired_queues:
        type: list
        elements: str
        description: Queues that have left the inventory and are to be deleted, with their namespaces'
          labels. Each must be empty, and needs consent.
      aliquot_timeout:
        type: int
        description: Seconds that a Helm hook or a gate may go without progress. By default 600, and 1500
          for the GPU Operator's gate, which may wait for a driver build.
      aliquot_allow:
        type: dict
        description: Consent to a disruption, bound to its target. A refusal prints the line to add.
      aliquot_waive:
        type: dict
        description: Preflight rules to pass over, as rule id and reason. Every plan and report shows
          them.
