"""Finds out whether KAI's operator must restart. It looks for its dependencies' CRDs only at start-up."""

from aliquot.cluster import pods
from aliquot.kube import Cluster, kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import KAI_SCHEDULER, Spec
from aliquot.upstream.object_names import KAI_OPERATOR
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


def outdated_pods(cluster: Cluster, spec: Spec) -> list[Tree]:
    """Return the operator's pods that started before a CRD which this mode needs it to watch."""
    watched = [kinds.CLUSTER_POLICY, *([kinds.FRACTIONING_CONFIG] if spec.mode is Mode.NV_FRACTIONS else [])]
    crds = [
        crd
        for kind in watched
        for crd in cluster.list(
            kinds.CRD, fields=f"metadata.name={kind.plural}.{kind.group}", metadata_only=True
        )
    ]
    newest = max((crd["metadata"]["creationTimestamp"] for crd in crds), default="")
    running = cluster.list(kinds.POD, spec.components[KAI_SCHEDULER].namespace, labels=f"app={KAI_OPERATOR}")
    return [pod for pod in running if not objects.is_deleting(pod) and "" < _started(pod) < newest]


def _started(pod: Tree) -> str:
    return max((dig(each, "state.running.startedAt", "") for each in pods.statuses(pod)), default="")
