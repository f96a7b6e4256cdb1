# Written by `make generate` from plugins/action/pod_security.py.

DOCUMENTATION = r"""
module: pod_security
short_description: Raise team namespaces to `privileged` under HamiCore
description:
- Raise team namespaces to `privileged` under HamiCore. With `restore`, lower those that no longer need
  it.
- It runs on the controller, for the cluster that the task's host stands for.
options:
  restore:
    type: bool
    default: false
    description: Whether also to give namespaces their old level back.
author: The aliquot authors
"""
