# Written by `make generate` from plugins/action/conformance_report.py.

DOCUMENTATION = r"""
module: conformance_report
short_description: Write one report, in every format, on the clusters that the suite has run on, and print
  its summary
description:
  - Write one report, in every format, on the clusters that the suite has run on, and print its summary.
options:
  runs:
    type: list
    elements: dict
    required: true
    description: For each cluster, the C(run) that aliquot.gpu.conform returned.
  lost:
    type: list
    elements: str
    default: []
    description: The clusters for which aliquot.gpu.conform failed. They are reported as incomplete.
attributes:
  check_mode:
    description: Can run in check mode, where it writes nothing.
    support: none
  diff_mode:
    description: Shows the plan in diff mode.
    support: none
notes:
  - It runs on the controller, for the cluster that the task's host stands for, and takes its other settings
    from that host's C(aliquot_*) variables.
author: The aliquot authors
"""

EXAMPLES = r"""
- name: Run the suite on each cluster
  aliquot.gpu.conform:
  register: tested

- name: Write one report on them all  # noqa: run-once[task]
  aliquot.gpu.conformance_report:
    runs: "{{ ansible_play_hosts | map('extract', hostvars, ['tested', 'run']) | list }}"
    lost: "{{ ansible_play_hosts_all | difference(ansible_play_hosts) }}"
  run_once: true
"""

RETURN = r"""
verdict:
  description: The worst of the verdicts that aliquot.gpu.conform returned.
  returned: success
  type: str
"""
