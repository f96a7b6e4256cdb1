---
# Written by `make generate` from the inventory schema.
argument_specs:
  main:
    short_description: Validate the inventory, check the cluster and plan the run.
    options:
      aliquot_context:
        type: str
        description: Required. The kubeconfig context of the cluster. The current context is never used.
      aliquot_kubeconfig:
        type: str
        description: Path of the kubeconfig. By default KUBECONFIG, then ~/.kube/config.
      aliquot_cluster_uid:
        type: str
        description: UID of the namespace kube-system. A run against any other cluster stops.
      aliquot_pins:
        type: str
        description: Required. A shipped pin set such as 2026-12, or the path of your own pin file.
      aliquot_sharing_mode:
        type: str
        description: Required. How GPUs are shared, and what enforces a share. One of NonMemoryEnforced,
          HamiCore, NvFractions, Disabled.
      aliquot_platform:
        type: str
        description: The Kubernetes distribution. With auto it is detected from the cluster. One of auto,
          aks, eks, generic, gke, k3s, openshift, rke2.
      aliquot_node_image:
        type: str
        description: The OS image of the GPU nodes. On a standard image the GPU Operator installs the
          driver; the others bring their own. With auto it is detected, except for aks_gpu. One of auto,
          aks_gpu, amazon_linux, bottlerocket, cos, standard, talos.
      aliquot_driver_version:
        type: str
        description: Overrides the pinned NVIDIA driver.
      aliquot_gpu_operator_version:
        type: str
        description: Overrides the pinned chart version of the GPU Operator.
      aliquot_gpu_operator_ownership:
        type: str
        description: With verify, someone else installs the GPU Operator and aliquot only checks it. One
          of manage, verify.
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
      aliquot_gpu_fractioning_version:
        type: str
        description: Overrides the pinned chart version of the GPU fractioning operator.
      aliquot_gpu_fractioning_ownership:
        type: str
        description: With verify, someone else installs the GPU fractioning operator and aliquot only
          checks it. One of manage, verify.
      aliquot_gpu_fractioning_values:
        type: dict
        description: Your Helm values for the GPU fractioning operator, merged last. They pass through
          Ansible's templating.
      aliquot_gpu_fractioning_values_files:
        type: list
        elements: str
        description: Files of Helm values for the GPU fractioning operator, merged in order before the
          inline values. They are never templated.
      aliquot_gpu_fractioning_namespace:
        type: str
        description: The namespace of the GPU fractioning operator.
      aliquot_gpu_fractioning_release:
        type: str
        description: The Helm release name of the GPU fractioning operator.
      aliquot_hami_isolator_version:
        type: str
        description: Overrides the pinned chart version of the HAMi isolator.
      aliquot_hami_isolator_ownership:
        type: str
        description: With verify, someone else installs the HAMi isolator and aliquot only checks it.
          One of manage, verify.
      aliquot_hami_isolator_values:
        type: dict
        description: Your Helm values for the HAMi isolator, merged last. They pass through Ansible's
          templating.
      aliquot_hami_isolator_values_files:
        type: list
        elements: str
        description: Files of Helm values for the HAMi isolator, merged in order before the inline values.
          They are never templated.
      aliquot_hami_isolator_namespace:
        type: str
        description: The namespace of the HAMi isolator.
      aliquot_hami_isolator_release:
        type: str
        description: The Helm release name of the HAMi isolator.
      aliquot_kai_scheduler_version:
        type: str
        description: Overrides the pinned chart version of KAI Scheduler.
      aliquot_kai_scheduler_ownership:
        type: str
        description: With verify, someone else installs KAI Scheduler and aliquot only checks it. One
          of manage, verify.
      aliquot_kai_scheduler_values:
        type: dict
        description: Your Helm values for KAI Scheduler, merged last. They pass through Ansible's templating.
      aliquot_kai_scheduler_values_files:
        type: list
        elements: str
        description: Files of Helm values for KAI Scheduler, merged in order before the inline values.
          They are never templated.
      aliquot_kai_scheduler_namespace:
        type: str
        description: The namespace of KAI Scheduler.
      aliquot_kai_scheduler_release:
        type: str
        description: The Helm release name of KAI Scheduler.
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
      aliquot_pools:
        type: list
        elements: dict
        description: Groups of GPU nodes. By default all GPU nodes are one pool.
      aliquot_pool_policy:
        type: str
        description: What the API server does with a GPU pod that names no pool, asks for more than one
          slice, puts a fraction on a time-sliced pool or opts out of the enforcer. One of off, warn,
          refuse.
      aliquot_pool_policy_exempt:
        type: list
        elements: str
        description: Namespaces that the pool policy passes over, besides those of the stack and the conformance
          suite.
      aliquot_sm_sharing:
        type: bool
        description: Whether NvFractions offers the sm-sharing compute mode.
      aliquot_block_nvidia_visible_devices:
        type: bool
        description: Whether KAI keeps a container from choosing its own GPUs with NVIDIA_VISIBLE_DEVICES.
          It sets KAI's blockNvidiaVisibleDevices.
      aliquot_registry:
        type: str
        description: An OCI mirror for all charts and images, which keeps upstream's paths.
      aliquot_registry_ca_file:
        type: str
        description: A PEM file with the CA that Helm needs to trust the mirror.
      aliquot_pull_secrets:
        type: list
        elements: str
        description: Names of image pull Secrets, which must exist in each component's namespace.
      aliquot_probe_image:
        type: str
        description: 'The image that runs the conformance probe: any glibc image with python3. By default
          python:3.13-slim from Docker Hub or the mirror.'
      aliquot_helm:
        type: str
        description: The helm program, as a name on PATH or as a path.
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
      aliquot_rehearsal:
        type: bool
        description: Marks a cluster on which upgrades may be rehearsed.
      aliquot_require_rehearsal:
        type: bool
        description: Whether a change of versions or of mode needs a passed rehearsal that matches it.
      aliquot_rehearsal_records:
        type: list
        elements: str
        description: Rehearsal records, or folders that hold them at any depth.
      aliquot_accept_simulated_rehearsal:
        type: bool
        description: Whether a rehearsal on simulated GPUs counts.
      aliquot_wave:
        type: int
        description: The cluster's wave in `aliquot rollout`, lowest first. Without one it goes last.
      aliquot_survey_inventory:
        type: str
        description: A new file to which survey.yml writes an inventory of what it found.
      aliquot_report_dir:
        type: str
        description: Where conformance.yml writes its report.
      aliquot_proof_max_age:
        type: str
        description: How long a node's stored proof counts, in s, m, h, d or w.
      aliquot_required_coverage:
        type: str
        description: The percentage of running fractions that must be on proved nodes for the verdict
          conformant. A value above 0 and up to 1 is refused, as it may be meant as a ratio.
      aliquot_skip_checks:
        type: dict
        description: Checks that the suite does not run, as id or pattern and reason. The headline and
          every report show them.
      aliquot_node_admission:
        type: bool
        description: Whether nodes take tenants only after a proof. The stack and the probes then tolerate
          the admission taint.
      aliquot_node_admission_taint:
        type: str
        description: The key of the admission taint. Its effect is NoSchedule.
      aliquot_conformance_profile:
        type: str
        description: How much of the suite conformance.yml runs. One of read-only, smoke, full.
      aliquot_conformance_checks:
        type: list
        elements: str
        description: 'Ids or patterns: conformance.yml runs only these checks.'
      aliquot_conformance_nodes:
        type: list
        elements: str
        description: conformance.yml tests only these nodes.
      aliquot_conformance_opt_in:
        type: list
        elements: str
        description: The suite's opt-in features that conformance.yml turns on.
      aliquot_conformance_waits:
        type: dict
        description: Seconds by the name of a deadline, as in the suite's --wait, for conformance.yml.
      aliquot_conformance_timeout:
        type: int
        description: Seconds after which conformance.yml stops a cluster's suite.
      aliquot_uninstall_queues:
        type: bool
        description: Whether uninstall.yml also deletes the queues that aliquot and KAI's chart created.
      aliquot_uninstall_crds:
        type: bool
        description: Whether uninstall.yml also deletes the components' CRDs, and with them every queue
          and PodGroup.
