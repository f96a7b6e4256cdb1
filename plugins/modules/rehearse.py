# Written by `make generate` from plugins/action/rehearse.py.

DOCUMENTATION = r"""
module: rehearse
short_description: Rehearse a change on the host's cluster, and fail unless the record is a pass
description:
  - Rehearse a change on the host's cluster, and fail unless the record is a pass.
options:
  to:
    type: str
    required: true
    description: The new pin set.
  mode:
    type: str
    description: The new mode. By default the inventory's.
  origin:
    type: str
    description: The old pin set. By default the inventory's.
  origin_mode:
    type: str
    description: The old mode. By default the inventory's.
  profile:
    type: str
    required: true
    choices:
      - read-only
      - smoke
      - full
    description: The profile of the three conformance runs.
  report_dir:
    type: str
    required: true
    description: The folder for the record, from the inventory's folder.
attributes:
  check_mode:
    description: Can run in check mode, where it writes nothing.
    support: full
  diff_mode:
    description: Shows the plan in diff mode.
    support: none
notes:
  - It runs on the controller, for the cluster that the task's host stands for, and takes its other settings
    from that host's C(aliquot_*) variables.
author: The aliquot authors
"""

EXAMPLES = r"""
- name: Rehearse the upgrade to 2026-12, on a host that has aliquot_rehearsal set to true
  aliquot.gpu.rehearse:
    origin: 2026-11
    to: 2026-12
    profile: smoke
    report_dir: reports/{{ inventory_hostname }}
"""

RETURN = r"""
msg:
  description: The record's summary, or in check mode the change that would be rehearsed.
  returned: always
  type: str
verdict:
  description: The record's verdict. The task fails if it is C(failed).
  returned: outside check mode
  type: str
record:
  description: The path of the record.
  returned: outside check mode
  type: str
"""
