# Written by `make generate` from plugins/action/retire.py.

DOCUMENTATION = r"""
module: retire
short_description: Remove the queue labels that namespaces should no longer have, and delete the retired
  queues
description:
  - Remove the queue labels that namespaces should no longer have, and delete the retired queues.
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
- name: Do what the role tenancy does
  block:
    - name: Plan, or confirm the play's plan, and take the cluster's lock if there is work
      aliquot.gpu.plan:
        role: tenancy
      register: __aliquot_plan
    - name: Go on if the plan has something for the next steps
      when: '"tenancy" in __aliquot_plan.outline.steps'
      block:
        - name: Label the teams' namespaces
          aliquot.gpu.prerequisites:
            component: tenancy
        - name: Give the teams' namespaces the Pod Security level that the mode needs, or their old one
          aliquot.gpu.pod_security:
            restore: true
        - name: Converge the queues and their binding
          aliquot.gpu.release:
            component: tenancy
        - name: Remove the labels that no longer apply, and delete the retired queues
          aliquot.gpu.retire:
          when: __aliquot_plan.outline.edits | length > 0 or __aliquot_plan.outline.steps.tenancy.retires | length > 0
        - name: Compare the quotas with the GPUs, which a new cluster's nodes did not show to preflight
          aliquot.gpu.quotas:
          when: __aliquot_plan.outline.steps.tenancy.action == "install"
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
