# Written by `make generate` from plugins/action/lock.py.

DOCUMENTATION = r"""
module: lock
short_description: Take the cluster's lock and confirm the plan, if preflight found work to do
description:
  - Take the cluster's lock and confirm the plan, if preflight found work to do.
options: {}
attributes:
  check_mode:
    description: Can run in check mode, where it writes nothing.
    support: full
  diff_mode:
    description: Shows the plan in diff mode.
    support: full
notes:
  - It runs on the controller, for the cluster that the task's host stands for, and takes its other settings
    from that host's C(aliquot_*) variables.
  - This is one step of a role, and most plays should use the role. It follows the plan that an earlier
    task has registered, under the name that the example shows.
author: The aliquot authors
"""

EXAMPLES = r"""
- name: Do what the role preflight does
  block:
    - name: Validate the inventory, check the cluster and plan
      aliquot.gpu.preflight:
      register: __aliquot_plan
    - name: Go on if the plan has something for the next steps
      when: __aliquot_plan.outline.has_work
      block:
        - name: Take the cluster's lock, and confirm the plan
          aliquot.gpu.lock:
          register: __aliquot_plan
  always:
    - name: Give the cluster's lock back
      aliquot.gpu.unlock:
"""

RETURN = r"""
msg:
  description: What the step did, which may be empty, or why it failed.
  returned: always
  type: str
plan:
  description: The plan as C(--diff) shows it, with secrets masked.
  returned: success
  type: str
cluster_uids:
  description: Which cluster the plan was made for. It is for the later steps, and may change in any release.
  returned: success
  type: dict
outline:
  description: What is left to write. Its other keys are for the later steps, and may change in any release.
  returned: success
  type: dict
  contains:
    has_work:
      description: Whether the plan changes anything.
      returned: success
      type: bool
    mode:
      description: The sharing mode that the inventory declares.
      returned: success
      type: str
    roles:
      description: The roles that the plan is for, in order.
      returned: success
      type: list
    restarts_driver:
      description: Whether the plan restarts the GPU driver.
      returned: success
      type: bool
play:
  description: Which play made the plan. It is for the later steps, and may change in any release.
  returned: success
  type: str
"""
