---
# Written by `make generate` from the inventory schema.
argument_specs:
  main:
    short_description: Install the HAMi isolator, which enforces memory limits under HamiCore.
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
      aliquot_hami_isolator_version:
        type: raw
        description: Overrides the pinned chart version of the HAMi isolator.
      aliquot_hami_isolator_ownership:
        type: raw
        description: With verify, someone else installs the HAMi isolator and aliquot only checks it.
          One of manage, verify.
      aliquot_hami_isolator_values:
        type: raw
        description: Your Helm values for the HAMi isolator, merged last. They pass through Ansible's
          templating.
      aliquot_hami_isolator_values_files:
        type: raw
        description: Files of Helm values for the HAMi isolator, merged in order before the inline values.
          They are never templated.
      aliquot_hami_isolator_namespace:
        type: raw
        description: The namespace of the HAMi isolator.
      aliquot_hami_isolator_release:
        type: raw
        description: The Helm release name of the HAMi isolator.
      aliquot_timeout:
        type: raw
        description: Seconds that a Helm hook or a gate may go without progress. By default 600, and 1500
          for the GPU Operator's gate, which may wait for a driver build.
