# Written by `make generate` from plugins/action/select_profiles.py.

DOCUMENTATION = r"""
module: select_profiles
short_description: Label each time-sliced node with its device plugin profile, and take aliquot's label
  off every other node
description:
  - Label each time-sliced node with its device plugin profile, and take aliquot's label off every other
    node.
options:
  component:
    type: str
    required: true
    choices:
      - gpu_operator
      - gpu_pools
    description: The component whose release has just brought the profiles.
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
"""
