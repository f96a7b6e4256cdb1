"""These functions read which nodes admission keeps a pod off, and whether an admitter runs to open them."""

from collections.abc import Mapping
from enum import Enum

from aliquot.cluster.node_admission import (
    ADMITTER,
    TAINT_EFFECT,
    AdmissionReason,
    NodeAdmission,
    admission_of,
)
from aliquot.kube import kinds
from aliquot.model.spec import SYSTEM_NAMESPACE
from aliquot.upstream.node_labels import GPU_RESOURCE, TRANSIENT_TAINT_PREFIXES
from aliquot.util.trees import Tree, dig
from aliquot.why import selection
from aliquot.why.pod_context import PodContext


class AdmitterState(Enum):
    """What is known of the cluster's admitter. Each value completes a sentence about its Deployment."""

    UP = "is available"
    DOWN = "has no available pod"
    ABSENT = "does not exist"
    NOT_SEEN = "was not seen"

    def __str__(self) -> str:
        return f"The Deployment {SYSTEM_NAMESPACE}/{ADMITTER} {self.value}."


def admitter_state(context: PodContext) -> AdmitterState:
    def read() -> AdmitterState:
        if (deployment := context.snapshot.get(kinds.DEPLOYMENT, ADMITTER, SYSTEM_NAMESPACE)) is None:
            return AdmitterState.ABSENT
        return AdmitterState.UP if dig(deployment, "status.availableReplicas") else AdmitterState.DOWN

    return context.attempt(read, AdmitterState.NOT_SEEN)


def admission_taint(context: PodContext, node: Tree) -> Mapping[str, str] | None:
    """Return the admission taint that keeps the pod off the node, or None.

    A tenant has no inventory to name a key of the site's own. Where the node's condition says that it is closed, that
    key is taken to be the only one which the pod does not tolerate.
    """
    keys, taints = context.stack.admission_keys, dig(node, "spec.taints", [])
    barriers = [each for each in selection.untolerated(context.pod, taints) if each["effect"] == TAINT_EFFECT]
    if not barriers:
        return None
    if any(each["key"] in keys for each in taints):
        return next((each for each in barriers if each["key"] in keys), None)
    if admission_of(node, keys[0]).reason in (None, AdmissionReason.PROVED):
        return None
    others = {GPU_RESOURCE, *(each["key"] for pool in context.stack.pools for each in pool.taints)}
    suspects = [
        each
        for each in barriers
        if each["key"] not in others and not each["key"].startswith(TRANSIENT_TAINT_PREFIXES)
    ]
    return suspects[0] if len(suspects) == 1 else None


def state_of(context: PodContext, node: Tree) -> NodeAdmission | None:
    """Return the admission state of a node that is closed to the pod, or None for any other."""
    taint = admission_taint(context, node)
    return admission_of(node, taint["key"]) if taint else None


def is_born_closed(context: PodContext, node_pool: Tree | None) -> bool:
    """Return whether a NodePool's new nodes take the pod only once they are admitted."""
    startup = selection.untolerated(context.pod, dig(node_pool, "spec.template.spec.startupTaints", []))
    return any(each["key"] in context.stack.admission_keys for each in startup)


def uses_admission(context: PodContext) -> bool:
    """Return whether any node or NodePool that was seen shows a sign of admission that bears on the pod."""
    seen = context.snapshot.seen
    return any(admission_taint(context, node) for node in seen(kinds.NODE)) or any(
        is_born_closed(context, each) for each in seen(kinds.NODE_POOL)
    )
