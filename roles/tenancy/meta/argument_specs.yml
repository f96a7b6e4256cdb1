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
        description: The path of the kubeconfig. The default is $KUBECONFIG, and then ~/.kube/config.
      aliquot_pins:
        type: str
        description: 'Required. The versions to install: the name of a pin set that comes with aliquot,
          such as 2026-12, or the path of your own pin file.'
      aliquot_sharing_mode:
        type: str
        description: Required. How GPUs are shared, and which component enforces each pod's memory limit.
          One of NonMemoryEnforced, HamiCore, NvFractions, Disabled.
      aliquot_queues:
        type: list
        elements: dict
        description: The teams' KAI queues. Each entry has a name, and may have a parent, namespaces,
          quotas and limits.
      aliquot_queue_files:
        type: list
        elements: str
        description: Files of Queue manifests that you already have. They keep KAI's meaning, in which
          a limit that is left out is 0.
      aliquot_queue_binding:
        type: str
        description: What the API server does with a pod or a workload that names a queue which does not
          belong to its namespace. One of off, warn, deny.
      aliquot_queue_binding_exempt:
        type: list
        elements: str
        description: Namespaces that may use any queue, besides those of the stack and the conformance
          suite.
      aliquot_retired_queues:
        type: list
        elements: str
        description: Queues to delete after you have removed them from the inventory. Their labels on
          namespaces are removed too. Each must have no pods, and needs consent in aliquot_allow.
      aliquot_timeout:
        type: int
        description: How many seconds a Helm hook, or the wait for a component to become ready, may go
          without progress. The default is 600, and 1500 for the wait for the GPU Operator, which may
          have to build a driver.
      aliquot_allow:
        type: dict
        description: Your consent to steps that disturb running pods. Each entry names its target, such
          as a driver version, so it does not cover a later change. A run that lacks consent stops and
          prints the line to add.
      aliquot_waive:
        type: dict
        description: Preflight rules to ignore, as a mapping from each rule's id to your reason. Every
          plan and report shows them.
