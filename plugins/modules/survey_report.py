# Written by `make generate` from plugins/action/survey_report.py.

DOCUMENTATION = r"""
module: survey_report
short_description: Print the fleet's survey as one table, and write a starting inventory if one is asked
  for
description:
  - Print the fleet's survey as one table, and write a starting inventory if one is asked for.
options:
  fleet:
    type: dict
    required: true
    description: Each cluster's survey, by its name.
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
- name: Read each cluster
  aliquot.gpu.survey:
  register: found

- name: Print one table, and write a starting inventory  # noqa: run-once[task]
  aliquot.gpu.survey_report:
    fleet: "{{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, ['found', 'survey']))) }}"
  vars:
    aliquot_survey_inventory: surveyed.yml
  run_once: true
"""

RETURN = r"""
table:
  description: The text that was printed.
  returned: success
  type: str
"""
