"""KAI's operator looks for its dependencies' CRDs once, at start-up. If one arrives later, it must restart."""

from aliquot.kube import Cluster, kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import KAI_SCHEDULER, Spec
from aliquot.upstream.object_names import KAI_OPERATOR
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


def unaware_pods(cluster: Cluster, spec: Spec) -> list[Tree]:
    """The operator's pods that started before a CRD which this mode needs it to watch."""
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


def restart(cluster: Cluster, spec: Spec) -> bool:
    """Delete those pods, which leaves the release's Deployment as Helm wrote it. Scheduling does not pause."""
    unaware = unaware_pods(cluster, spec)
    for pod in unaware:
        cluster.delete(kinds.POD, objects.name(pod), objects.namespace(pod), uid=pod["metadata"]["uid"])
    return bool(unaware)


def _started(pod: Tree) -> str:
    return str(
        max(
            (dig(each, "state.running.startedAt", "") for each in dig(pod, "status.containerStatuses", [])),
            default="",
        )
    )
