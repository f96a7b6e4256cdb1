# Written by `make generate` from plugins/action/plan.py.

DOCUMENTATION = r"""
module: plan
short_description: Give a role the plan for its part of the cluster, and take the cluster's lock if there
  is work to do
description:
- Give a role the plan for its part of the cluster, and take the cluster's lock if there is work to do.
- 'The first role of a play plans for itself and for the roles that are certain to follow it with the
  same variables,

  and runs preflight on that plan. Each later role only confirms that the plan still fits the cluster.
  If it does

  not, the new plan goes through preflight and needs consent again.'
- It runs on the controller, for the cluster that the task's host stands for.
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
    description: The role that is beginning. `unchanged` plans for the roles after it and takes no lock.
      If they have nothing to change, it waits for their gates.
author: The aliquot authors
"""
