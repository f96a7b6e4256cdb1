# Written by `make generate` from plugins/action/survey.py.

DOCUMENTATION = r"""
module: survey
short_description: Read what runs on one cluster
description:
  - Read what runs on one cluster. It needs only the context, so it works before there is a full inventory.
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
author: The aliquot authors
"""

EXAMPLES = r"""
- name: Read the cluster
  aliquot.gpu.survey:
  register: found

- name: Show how many of its nodes could run NvFractions
  ansible.builtin.debug:
    msg: "{{ found.survey.nv_fractions_fit }} of {{ found.survey.gpu_nodes }}"
  when: found.survey.error is not defined
"""

RETURN = r"""
survey:
  description: What was found. If the cluster could not be read, it has only C(error).
  returned: success
  type: dict
  contains:
    error:
      description: Why the cluster could not be read.
      returned: when it was not read
      type: str
    context:
      description: The kubeconfig context.
      returned: success
      type: str
    kubeconfig:
      description: The path of the kubeconfig, or null for the usual one.
      returned: success
      type: str
    uid:
      description: The UID of the namespace kube-system, which identifies the cluster.
      returned: success
      type: str
    kubernetes:
      description: The version of Kubernetes.
      returned: success
      type: str
    platform:
      description: The platform, as C(aliquot_platform) names it.
      returned: success
      type: str
    mode:
      description: The sharing mode in force, or null without KAI.
      returned: success
      type: str
    installed_as:
      description: The name under which aliquot installed the cluster, or null.
      returned: success
      type: str
    components:
      description: Each component's installs, with their versions and managers.
      returned: success
      type: dict
    drivers:
      description: The driver versions of the GPU nodes.
      returned: success
      type: list
    gpu_nodes:
      description: How many GPU nodes there are.
      returned: success
      type: int
    nv_fractions_fit:
      description: How many of them could run NvFractions.
      returned: success
      type: int
    nv_fractions_unfit:
      description: The names of the others, by the reason.
      returned: success
      type: dict
    pools:
      description: The pools of GPU nodes.
      returned: success
      type: list
    queues:
      description: KAI's queues.
      returned: success
      type: list
    not_readable:
      description: The kinds that the user may not list, and that are left out.
      returned: success
      type: list
"""
