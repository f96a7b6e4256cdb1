# Written by `make generate` from plugins/action/undo_edits.py.

DOCUMENTATION = r"""
module: undo_edits
short_description: Undo what aliquot changed on namespaces and nodes
description:
  - Undo what aliquot changed on namespaces and nodes.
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
- name: Do what the role uninstall does
  block:
    - name: List what would go, refuse if tenants run, and take the cluster's lock
      aliquot.gpu.plan_uninstall:
      register: __aliquot_uninstall
    - name: Remove the release of the queues, which keeps the queues
      aliquot.gpu.remove:
        component: tenancy
    - name: Remove KAI and its webhooks, so that no new fraction starts
      aliquot.gpu.remove:
        component: kai_scheduler
    - name: Remove the HAMi isolator
      aliquot.gpu.remove:
        component: hami_isolator
    - name: Stop the fractioning daemons, then remove their operator
      aliquot.gpu.remove:
        component: gpu_fractioning
    - name: Give namespaces their Pod Security level back, and nodes their whole GPUs
      aliquot.gpu.undo_edits:
    - name: Remove the pools' policy and node overlays
      aliquot.gpu.remove:
        component: gpu_pools
    - name: Remove the GPU Operator and its driver
      aliquot.gpu.remove:
        component: gpu_operator
    - name: Delete idle reservation pods, and queues and CRDs if told to
      aliquot.gpu.sweep:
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
