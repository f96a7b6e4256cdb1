---
# Written by `make generate` from the inventory schema.
argument_specs:
  main:
    short_description: Run the conformance suite on each cluster, and write one report on them all.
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
      aliquot_probe_image:
        type: str
        description: 'The image that runs the conformance probe: any glibc image with python3. By default
          python:3.13-slim from Docker Hub or the mirror.'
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
