"""Read what runs on one cluster. It needs only the context, so it works before there is a full inventory."""

from ansible.errors import AnsibleError

from aliquot.ansible_support.action import ControllerAction
from aliquot.cluster.facts import Facts
from aliquot.cluster.survey import survey
from aliquot.errors import AliquotError, InputError
from aliquot.kube import Cluster
from aliquot.util.trees import Tree


class ActionModule(ControllerAction):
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
