---
# Written by `make generate` from the inventory schema.
argument_specs:
  main:
    short_description: Turn time-slicing on for its pools, tell Karpenter of the slices, and apply the
      pool policy.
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
      aliquot_pools:
        type: list
        elements: dict
        description: 'Groups of GPU nodes, each of which is shared in one way: exclusive, fractional or
          time-sliced. By default all GPU nodes are one pool.'
      aliquot_pool_policy:
        type: str
        description: What the API server does with a GPU pod that names no pool, asks for more than one
          slice, puts a fraction on a time-sliced pool or opts out of the enforcer. One of off, warn,
          refuse.
      aliquot_pool_policy_exempt:
        type: list
        elements: str
        description: Namespaces to which aliquot_pool_policy does not apply, besides those of the stack
          and the conformance suite.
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
