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
        description: The path of the kubeconfig. The default is $KUBECONFIG, and then ~/.kube/config.
      aliquot_pins:
        type: str
        description: 'Required. The versions to install: the name of a pin set that comes with aliquot,
          such as 2026-12, or the path of your own pin file.'
      aliquot_sharing_mode:
        type: str
        description: Required. How GPUs are shared, and which component enforces each pod's memory limit.
          One of NonMemoryEnforced, HamiCore, NvFractions, Disabled.
      aliquot_probe_image:
        type: str
        description: 'The image that runs the conformance probe: any glibc image with python3. By default
          python:3.13-slim from Docker Hub or the mirror.'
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
