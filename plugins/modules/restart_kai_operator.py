# Written by `make generate` from plugins/action/restart_kai_operator.py.

DOCUMENTATION = r"""
module: restart_kai_operator
short_description: Restart KAI's operator if it started before a CRD that it must watch
description:
  - Restart KAI's operator if it started before a CRD that it must watch.
options: {}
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
  - This is one step of a role, and most plays should use the role. It follows the plan that an earlier
    task has registered, under the name that the example shows.
author: The aliquot authors
"""

EXAMPLES = r"""
- name: Do what the role kai_scheduler does
  block:
    - name: Plan, or confirm the play's plan, and take the cluster's lock if there is work
      aliquot.gpu.plan:
        role: kai_scheduler
      register: __aliquot_plan
    - name: Prepare the namespaces
      aliquot.gpu.prerequisites:
        component: kai_scheduler
    - name: Converge KAI's release, with the sharing mode in its values
      aliquot.gpu.release:
        component: kai_scheduler
    - name: Restart KAI's operator if it must find a new CRD
      aliquot.gpu.restart_kai_operator:
    - name: Wait for KAI's services and webhooks
      aliquot.gpu.gate:
        name: kai_scheduler
  always:
    - name: Give the cluster's lock back
      aliquot.gpu.unlock:
"""

RETURN = r"""
msg:
  description: What the step did, which may be empty, or why it failed.
  returned: always
  type: str
"""
