# Written by `make generate` from plugins/action/conform.py.

DOCUMENTATION = r"""
module: conform
short_description: Run the conformance suite on one cluster
description:
  - Run the conformance suite on one cluster. A bad verdict is a result, so that the fleet's report has
    it too.
options: {}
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
- name: Run the checks that only read
  aliquot.gpu.conform:
  vars:
    aliquot_conformance_profile: read-only
  register: tested

- name: Say so if the cluster is not conformant
  ansible.builtin.debug:
    var: tested.headline
  when: tested.verdict != "conformant"
"""

RETURN = r"""
verdict:
  description: C(conformant), C(violated) or C(incomplete). The task does not fail for any of them.
  returned: success
  type: str
headline:
  description: The verdict, and how far the evidence for it reaches, in one line.
  returned: success
  type: str
run:
  description: What aliquot.gpu.conformance_report needs to find this run's report.
  returned: success
  type: dict
  contains:
    cluster:
      description: The cluster's name in the inventory.
      returned: success
      type: str
    reports:
      description: The folder in which each cluster has a folder of its own.
      returned: success
      type: str
"""
