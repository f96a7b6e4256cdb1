"""Read what runs on one cluster. It needs only the context, so it works before there is a full inventory."""

from ansible.errors import AnsibleError

from aliquot.ansible_support.action import ControllerAction
from aliquot.ansible_support.returned import returned
from aliquot.cluster.facts import Facts
from aliquot.cluster.survey import survey
from aliquot.errors import AliquotError, InputError
from aliquot.kube import Cluster
from aliquot.util.trees import Tree

EXAMPLES = """
- name: Read the cluster
  aliquot.gpu.survey:
  register: found

- name: Show how many of its nodes could run NvFractions
  ansible.builtin.debug:
    msg: "{{ found.survey.nv_fractions_fit }} of {{ found.survey.gpu_nodes }}"
  when: found.survey.error is not defined
"""


class ActionModule(ControllerAction):
    returns = {
        "survey": returned(
            "dict",
            "What was found. If the cluster could not be read, it has only `error`.",
            error=returned("str", "Why the cluster could not be read.", "when it was not read"),
            context=returned("str", "The kubeconfig context."),
            kubeconfig=returned("str", "The path of the kubeconfig, or null for the usual one."),
            uid=returned("str", "The UID of the namespace kube-system, which identifies the cluster."),
            kubernetes=returned("str", "The version of Kubernetes."),
            platform=returned("str", "The platform, as `aliquot_platform` names it."),
            mode=returned("str", "The sharing mode in force, or null without KAI."),
            installed_as=returned("str", "The name under which aliquot installed the cluster, or null."),
            components=returned("dict", "Each component's installs, with their versions and managers."),
            drivers=returned("list", "The driver versions of the GPU nodes."),
            gpu_nodes=returned("int", "How many GPU nodes there are."),
            nv_fractions_fit=returned("int", "How many of them could run NvFractions."),
            nv_fractions_unfit=returned("dict", "The names of the others, by the reason."),
            pools=returned("list", "The pools of GPU nodes."),
            queues=returned("list", "KAI's queues."),
            not_readable=returned("list", "The kinds that the user may not list, and that are left out."),
        )
    }

    def perform(self, arguments: Tree) -> Tree:
        """A cluster that cannot be read costs only its own row, so its error is part of the result."""
        try:
            context, kubeconfig = self.variable("aliquot_context"), self.path_variable("aliquot_kubeconfig")
            if kubeconfig is None and "aliquot_kubeconfig" in self._task_vars:
                raise InputError("aliquot_kubeconfig is empty. Give it a value, or remove the line.")
            if not context:
                raise InputError("aliquot_context is required")
            with Cluster(str(context), kubeconfig) as cluster:
                found = survey(Facts(cluster))
        except (AliquotError, AnsibleError) as error:
            return {"survey": {"error": str(error)}}
        return {"survey": found | {"context": context, "kubeconfig": kubeconfig and str(kubeconfig)}}
