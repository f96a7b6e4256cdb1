---
# Written by `make generate` from the inventory schema.
argument_specs:
  main:
    short_description: Install the NVIDIA GPU Operator, and wait until each GPU node offers its GPUs.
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
      aliquot_driver_version:
        type: str
        description: The version of the NVIDIA driver, if it should differ from that of the pin set.
      aliquot_gpu_operator_version:
        type: str
        description: Overrides the pinned chart version of the GPU Operator.
      aliquot_gpu_operator_ownership:
        type: str
        description: Who installs the GPU Operator. With verify, someone else does, and aliquot only checks
          it. One of manage, verify.
      aliquot_gpu_operator_values:
        type: dict
        description: Your Helm values for the GPU Operator, merged last. They pass through Ansible's templating.
      aliquot_gpu_operator_values_files:
        type: list
        elements: str
        description: Files of Helm values for the GPU Operator, merged in order before the inline values.
          They are never templated.
      aliquot_gpu_operator_namespace:
        type: str
        description: The namespace of the GPU Operator.
      aliquot_gpu_operator_release:
        type: str
        description: The Helm release name of the GPU Operator.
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
