"""Confirms that a context leads to the cluster that the inventory means. This comes first, and has no waiver."""

from aliquot.cluster.facts import Facts
from aliquot.cluster.record import NAME
from aliquot.errors import RefusedError
from aliquot.model.spec import SYSTEM_NAMESPACE, Spec


def confirm_identity(spec: Spec, facts: Facts) -> None:
    """Raise RefusedError if the cluster's UID or its recorded name differs from the inventory's."""
    if spec.cluster_uid and facts.uid != spec.cluster_uid:
        raise RefusedError(
            f"context {spec.context} leads to another cluster: kube-system has the UID {facts.uid}, but "
            f"aliquot_cluster_uid is {spec.cluster_uid}. Check aliquot_context and aliquot_kubeconfig."
        )
    if facts.record and facts.record.name != spec.name:
        raise RefusedError(
            f"context {spec.context} leads to the cluster that was installed as {facts.record.name}, not {spec.name}. "
            f"Check aliquot_context. If you renamed the host, change the name in the ConfigMap "
            f"{SYSTEM_NAMESPACE}/{NAME} too."
        )
