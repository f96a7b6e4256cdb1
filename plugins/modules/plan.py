# Written by `make generate` from plugins/action/plan.py.

DOCUMENTATION = r"""
module: plan
short_description: Give a role the plan for its part of the cluster, and take the cluster's lock if there
  is work to do
description:
  - Give a role the plan for its part of the cluster, and take the cluster's lock if there is work to
    do.
  - The first role of a play plans for itself and for the roles that are certain to follow it with the
    same variables, and runs preflight on that plan. Each later role only confirms that the plan still
    fits the cluster. If it does not, the new plan goes through preflight and needs consent again.
options:
  role:
    type: str
    required: true
    choices:
      - gpu_operator
      - gpu_pools
      - gpu_fractioning
      - hami_isolator
      - kai_scheduler
      - sharing_mode
      - tenancy
      - unchanged
    description: The role that is beginning. C(unchanged) plans for the roles after it and takes no lock.
      If they have nothing to change, it waits for their gates.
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
author: The aliquot authors
"""

EXAMPLES = r"""
- name: Do what the role gpu_operator does
  block:
    - name: Plan, or confirm the play's plan, and take the cluster's lock if there is work
      aliquot.gpu.plan:
        role: gpu_operator
      register: __aliquot_plan
    - name: Prepare a privileged namespace
      aliquot.gpu.prerequisites:
        component: gpu_operator
    - name: Go through each release line that lies on the way
      aliquot.gpu.route:
    - name: Hold every node if the driver is to restart
      aliquot.gpu.driver:
        state: held
    - name: Converge the GPU Operator's release
      aliquot.gpu.release:
        component: gpu_operator
    - name: Point the time-sliced nodes at their profiles
      aliquot.gpu.select_profiles:
        component: gpu_operator
    - name: Clear the held nodes and restart their driver one at a time, with a proof if admission is on
      aliquot.gpu.driver:
        state: restarted
    - name: Wait for validated GPUs on the pinned driver, pool by pool
      aliquot.gpu.gate:
        name: gpu_operator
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
is_whole_play:
  description: Whether the plan is for all that is left of the play.
  returned: success
  type: bool
"""
