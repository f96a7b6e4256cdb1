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
        description: The path of the kubeconfig. The default is $KUBECONFIG, and then ~/.kube/config.
      aliquot_cluster_uid:
        type: str
        description: The UID of the cluster's kube-system namespace. If it is set, aliquot refuses to
          run against any other cluster.
      aliquot_pins:
        type: str
        description: 'Required. The versions to install: the name of a pin set that comes with aliquot,
          such as 2026-12, or the path of your own pin file.'
      aliquot_sharing_mode:
        type: str
        description: Required. How GPUs are shared, and which component enforces each pod's memory limit.
          One of NonMemoryEnforced, HamiCore, NvFractions, Disabled.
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
      aliquot_gpu_fractioning_version:
        type: str
        description: Overrides the pinned chart version of the GPU fractioning operator.
      aliquot_gpu_fractioning_ownership:
        type: str
        description: Who installs the GPU fractioning operator. With verify, someone else does, and aliquot
          only checks it. One of manage, verify.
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
        description: Who installs the HAMi isolator. With verify, someone else does, and aliquot only
          checks it. One of manage, verify.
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
        description: Who installs KAI Scheduler. With verify, someone else does, and aliquot only checks
          it. One of manage, verify.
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
      aliquot_sm_sharing:
        type: bool
        description: Whether pods under NvFractions may ask for the compute mode sm-sharing, in which
          they compute on a GPU at the same time through MPS.
      aliquot_block_nvidia_visible_devices:
        type: bool
        description: Whether KAI keeps a container from choosing its own GPUs with NVIDIA_VISIBLE_DEVICES.
          It sets KAI's blockNvidiaVisibleDevices.
      aliquot_registry:
        type: str
        description: An OCI registry that mirrors all charts and images, under the same paths as their
          public registries.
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
      aliquot_rehearsal:
        type: bool
        description: Whether `aliquot rehearse` may try upgrades on this cluster. A rehearsal can restart
          drivers and evict GPU pods.
      aliquot_require_rehearsal:
        type: bool
        description: Whether a change of versions or of mode needs a passed rehearsal that matches it.
      aliquot_rehearsal_records:
        type: list
        elements: str
        description: 'Where aliquot_require_rehearsal looks for a passed rehearsal: record files, or folders
          that hold them at any depth.'
      aliquot_accept_simulated_rehearsal:
        type: bool
        description: Whether a rehearsal on simulated GPUs satisfies aliquot_require_rehearsal.
      aliquot_wave:
        type: int
        description: The wave in which `aliquot rollout` changes this cluster. The lowest number goes
          first, and a cluster without one goes last.
      aliquot_survey_inventory:
        type: str
        description: A new file to which survey.yml writes an inventory of what it found.
      aliquot_report_dir:
        type: str
        description: Where conformance.yml writes its report.
      aliquot_proof_max_age:
        type: str
        description: How long the stored proof that a node enforces memory limits stays valid. Write a
          duration in s, m, h, d or w, such as 7d.
      aliquot_required_coverage:
        type: str
        description: The percentage of running fractions that must be on proved nodes for the verdict
          conformant. A value above 0 and up to 1 is refused, as it may be meant as a ratio.
      aliquot_skip_checks:
        type: dict
        description: Checks that the conformance suite skips, as a mapping from a check's id or a pattern
          to your reason. Every result and report names them.
      aliquot_node_admission:
        type: bool
        description: Whether a new GPU node takes pods only after a test has proved that it enforces memory
          limits. The stack and the probe pods then tolerate the admission taint, which keeps other pods
          off.
      aliquot_node_admission_taint:
        type: str
        description: The key of the taint that keeps pods off a node until it is admitted. Its effect
          is NoSchedule.
      aliquot_conformance_profile:
        type: str
        description: How much of the suite conformance.yml runs. One of read-only, smoke, full.
      aliquot_conformance_checks:
        type: list
        elements: str
        description: The checks that conformance.yml runs, as ids or patterns. By default it runs the
          whole profile.
      aliquot_conformance_nodes:
        type: list
        elements: str
        description: The nodes to which conformance.yml restricts its tests.
      aliquot_conformance_opt_in:
        type: list
        elements: str
        description: The riskier kinds of check that conformance.yml also runs, as with the suite's --opt-in.
      aliquot_conformance_waits:
        type: dict
        description: The deadlines that conformance.yml changes, as a mapping from a deadline's name to
          seconds. The names are those of the suite's --wait.
      aliquot_conformance_timeout:
        type: int
        description: The number of seconds after which conformance.yml stops testing a cluster.
      aliquot_uninstall_queues:
        type: bool
        description: Whether uninstall.yml also deletes the queues that aliquot and KAI's chart created.
      aliquot_uninstall_crds:
        type: bool
        description: Whether uninstall.yml also deletes the components' CRDs, and with them every queue
          and PodGroup.
