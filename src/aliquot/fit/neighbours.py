"""These functions apply a pod's required affinity to other pods, and name the constraints that are not modelled."""

from collections.abc import Iterator

from aliquot.cluster import pods
from aliquot.fit.planned_pod import PlannedPod
from aliquot.kube import kinds
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why.kept_fields import REQUIRED_AFFINITY
from aliquot.why.rules.topology import constraint_of


class PodAffinity:
    """The places that a pod's required affinity and anti-affinity allow, as the nodes are occupied now."""

    def __init__(self, context: PlannedPod, spec: Tree) -> None:
        """`spec` holds the pod's further fields."""
        self._context = context
        self._near, self._apart = (
            [(term.get("topologyKey", ""), self._domains(term), term) for term in _terms(spec, kind)]
            for kind in ("podAffinity", "podAntiAffinity")
        )

    def allows(self, node: Tree) -> bool:
        labels = objects.labels(node)
        # The first of some pods that want to be near each other may go anywhere.
        return all(labels.get(key) not in taken for key, taken, _ in self._apart) and all(
            key in labels and (labels[key] in taken if taken else self._selects(term, self._context.pod))
            for key, taken, term in self._near
        )

    def _domains(self, term: Tree) -> set[str]:
        """Return the values of the term's topology key on the nodes where a pod that it selects runs."""
        context, key = self._context, term.get("topologyKey", "")
        return {
            objects.labels(node)[key]
            for node in context.snapshot.seen(kinds.NODE)
            if key in objects.labels(node)
            and any(self._selects(term, pod) for pod in context.stack.occupants.get(objects.name(node), []))
        }

    def _selects(self, term: Tree, pod: Tree) -> bool:
        namespaces = term.get("namespaces") or [self._context.namespace]
        is_in_scope = term.get("namespaceSelector") == {} or objects.namespace(pod) in namespaces
        return is_in_scope and objects.selects(term.get("labelSelector"), pod)


def unmodelled(context: PlannedPod, spec: Tree) -> Iterator[str]:
    """Yield the pod's constraints that may keep it off a node with room, and that a prediction does not apply."""
    if any(
        each.get("whenUnsatisfiable") == "DoNotSchedule" for each in spec.get("topologySpreadConstraints", [])
    ):
        yield "topology spread constraints"
    if any(
        port.get("hostPort")
        for each in pods.every_container({"spec": spec})
        for port in each.get("ports", [])
    ):
        yield "host ports"
    if any(term.get("namespaceSelector") for kind in spec.get("affinity", {}) for term in _terms(spec, kind)):
        yield "pod affinity with a namespace selector"
    if context.is_for_kai and context.has_own_group and dig(context.seen_group, "spec.minMember", 0) != 1:
        yield "own PodGroup"
    if context.request.claims:
        yield "resource claims"
    if constraint_of(context):
        yield "topology constraints"


def _terms(spec: Tree, kind: str) -> list[Tree]:
    found: list[Tree] = dig(spec, f"affinity.{kind}.{REQUIRED_AFFINITY}", [])
    return found
