"""Reads a Node's admission state: whether it has the admission taint, and what its condition says."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from aliquot.model.spec import ADMISSION_TAINT
from aliquot.upstream import node_labels
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

CONDITION = "GpuSharingProved"
"""The type of the node condition in which `aliquot nodes admit` publishes each result."""
TAINT_EFFECT = "NoSchedule"
"""With this effect, a taint that returns to a node evicts nobody."""
AUTOSCALER_TAINT = f"{node_labels.STARTUP_TAINT_PREFIXES[0]}aliquot-unproved"
"""The key that the manual gives for the taint where Cluster Autoscaler grows the pools."""
ADMITTER = "aliquot-admitter"
"""The name of the Deployment of charts/gpu-conformance that runs `aliquot nodes admit --watch`."""


class AdmissionReason(StrEnum):
    """The reason of the condition, and of the Events on the Node. The condition is True only with PROVED."""

    PROVED = "Proved"
    PROVING = "Proving"
    WAITING_FOR_STACK = "WaitingForStack"
    PROOF_FAILED = "ProofFailed"
    UNTESTED = "Untested"
    QUARANTINED = "Quarantined"


@dataclass(frozen=True)
class NodeAdmission:
    """What a Node object says about its admission."""

    node: str
    tainted: bool
    reason: AdmissionReason | None
    """It is None if the node has no condition, or one with a reason that this version does not know."""
    message: str
    since: datetime | None
    """The condition's lastTransitionTime."""
    heartbeat: datetime | None
    """The condition's lastHeartbeatTime, which is when it was last written."""

    @property
    def is_out_of_service(self) -> bool:
        """Return whether the node is closed until someone acts, because it has failed or is quarantined."""
        return self.tainted and self.reason in (AdmissionReason.PROOF_FAILED, AdmissionReason.QUARANTINED)


def known_keys(declared: str) -> tuple[str, ...]:
    """Return the inventory's key, and the two that the manual gives, which no other taint has."""
    return tuple(dict.fromkeys((declared, ADMISSION_TAINT, AUTOSCALER_TAINT)))


def taint(key: str) -> Tree:
    """Return the admission taint, as an entry of a Node's spec.taints."""
    return {"key": key, "effect": TAINT_EFFECT}


def is_admission_taint(entry: Tree, key: str) -> bool:
    """Return whether an entry of spec.taints is the admission taint, whatever its value."""
    return entry.get("key") == key and entry.get("effect") == TAINT_EFFECT


def has_taint(node: Tree, key: str) -> bool:
    """Return whether the admission taint keeps new tenants off the node."""
    return any(is_admission_taint(entry, key) for entry in dig(node, "spec.taints", []))


def admission_of(node: Tree, key: str) -> NodeAdmission:
    """Return the node's admission state. A taint beside the reason PROVED may have returned since that proof."""
    condition = objects.condition(node, CONDITION)
    return NodeAdmission(
        node=objects.name(node),
        tainted=has_taint(node, key),
        reason=next((each for each in AdmissionReason if each == condition.get("reason")), None),
        message=condition.get("message") or "",
        since=_time(condition.get("lastTransitionTime")),
        heartbeat=_time(condition.get("lastHeartbeatTime")),
    )


def is_driver_restarting(node: Tree) -> bool:
    """Return whether the node's driver is restarting or is about to, so that no proof made now may open the node.

    A node that only waits for its turn, held and not cordoned, still runs its old driver.
    """
    labels = objects.labels(node)
    state = labels.get(node_labels.UPGRADE_STATE_LABEL) or node_labels.UPGRADE_DONE
    is_held = labels.get(node_labels.UPGRADE_SKIP_LABEL) == "true" and not dig(node, "spec.unschedulable")
    return state != node_labels.UPGRADE_DONE and not (state == node_labels.UPGRADE_REQUIRED and is_held)


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
