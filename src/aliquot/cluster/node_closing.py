"""Writes a Node's admission taint, its condition and their Events.

Every write to a Node carries the resourceVersion that was read. Closing a node writes the condition first. That
replaces the claim of a proof that is under way, which then cannot open the node.
"""

import logging
import random
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime

from aliquot.cluster.node_admission import (
    CONDITION,
    AdmissionReason,
    has_taint,
    is_admission_taint,
    taint,
)
from aliquot.errors import ClusterError
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

EVENT_NAMESPACE = "default"
"""A Node has no namespace, so its Events go where the kubelet puts its own."""
LONGEST_MESSAGE = 1000
MOST_CONFLICTS = 12

_LONGEST_WHY = 400
_LAST_TRY = " Last try: "
_WARNINGS = (AdmissionReason.PROOF_FAILED, AdmissionReason.UNTESTED, AdmissionReason.QUARANTINED)

_log = logging.getLogger(__name__)


def quarantine_node(cluster: Cluster, name: str, key: str, why: str) -> Tree | None:
    """Close a node until someone runs `aliquot nodes admit`. Return the Node, or None if it is gone."""
    # The time tells one quarantine from the next, so that a run which began before this one does not end it.
    when = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    because = " ".join(why.split())[:_LONGEST_WHY].replace(_LAST_TRY, _LAST_TRY.lower()).rstrip(".")
    message = f"Quarantined at {when}{f': {because}' if because else ''}."

    def close(node: Tree) -> Tree:
        return _add_taint(cluster, write_condition(cluster, node, AdmissionReason.QUARANTINED, message), key)

    if node := change_node(cluster, name, close):
        record_event(cluster, node, AdmissionReason.QUARANTINED, message)
    return node


def close_node(cluster: Cluster, name: str, key: str, message: str) -> Tree | None:
    """Close a node until its next passing proof. Return the Node, or None if it is gone. A quarantine stays."""

    def close(node: Tree) -> Tree:
        return _add_taint(
            cluster, write_state(cluster, node, AdmissionReason.WAITING_FOR_STACK, message), key
        )

    if node := change_node(cluster, name, close):
        record_event(cluster, node, AdmissionReason.WAITING_FOR_STACK, message)
    return node


def quarantine_of(node: Tree) -> str | None:
    """Return the message with which the node was quarantined, or None if it is not."""
    condition = objects.condition(node, CONDITION)
    is_quarantined = condition.get("reason") == AdmissionReason.QUARANTINED
    return str(condition.get("message", "")).partition(_LAST_TRY)[0] if is_quarantined else None


def change_node(cluster: Cluster, name: str, change: Callable[[Tree], Tree]) -> Tree | None:
    """Call `change` with the Node, and again after a conflict. Return its result, or None if the Node is gone."""
    for attempt in range(MOST_CONFLICTS):
        if (node := cluster.get(kinds.NODE, name)) is None:
            return None
        try:
            return change(node)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            time.sleep(random.uniform(0, 0.05 * attempt))
    raise ClusterError(f"node {name} keeps changing, so it could not be written. Run again.")


def write_state(cluster: Cluster, node: Tree, reason: AdmissionReason, message: str) -> Tree:
    """Write the condition and return the Node. A quarantined node keeps that reason, unless it is now proved."""
    if reason is not AdmissionReason.PROVED and (quarantine := quarantine_of(node)) is not None:
        reason, message = AdmissionReason.QUARANTINED, f"{quarantine}{_LAST_TRY}{message}"
    return write_condition(cluster, node, reason, message)


def write_condition(cluster: Cluster, node: Tree, reason: AdmissionReason, message: str) -> Tree:
    """Write the condition unless it already says this, and return the Node. Raise ApiError 409 on a conflict."""
    former, now, message = objects.condition(node, CONDITION), _now(), message[:LONGEST_MESSAGE]
    status = str(reason is AdmissionReason.PROVED)
    if (former.get("status"), former.get("reason"), former.get("message")) == (status, reason, message):
        return node
    condition = {
        "type": CONDITION,
        "status": status,
        "reason": reason.value,
        "message": message,
        "lastHeartbeatTime": now,
        "lastTransitionTime": former.get("lastTransitionTime", now)
        if former.get("reason") == reason
        else now,
    }
    changes = _as_read(node) | {"status": {"conditions": [condition]}}
    return cluster.patch(kinds.NODE, objects.name(node), changes, strategic=True, subresource="status")


def lift_taint(cluster: Cluster, node: Tree, key: str) -> Tree:
    """Remove the admission taint and return the Node. Raise ApiError 409 on a conflict."""
    others = [each for each in dig(node, "spec.taints", []) if not is_admission_taint(each, key)]
    return _write_taints(cluster, node, others) if has_taint(node, key) else node


def record_event(cluster: Cluster, node: Tree, reason: AdmissionReason, message: str) -> None:
    """Create an Event on the Node. The condition is what counts, so a failure to do so is only logged."""
    name, now = objects.name(node), _now()
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {
            "name": f"{name[:200].rstrip('.-')}.{secrets.token_hex(8)}",
            "namespace": EVENT_NAMESPACE,
        },
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]},
        "type": "Warning" if reason in _WARNINGS else "Normal",
        "reason": reason.value,
        "message": message[:LONGEST_MESSAGE],
        "source": {"component": "aliquot"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        cluster.create(event)
    except ClusterError as error:
        _log.warning("%s: cannot record the Event %s: %s", name, reason, error)


def _add_taint(cluster: Cluster, node: Tree, key: str) -> Tree:
    taints = [*dig(node, "spec.taints", []), taint(key)]
    return node if has_taint(node, key) else _write_taints(cluster, node, taints)


def _write_taints(cluster: Cluster, node: Tree, taints: list[Tree]) -> Tree:
    return cluster.patch(
        kinds.NODE, objects.name(node), _as_read(node) | {"spec": {"taints": taints or None}}
    )


def _as_read(node: Tree) -> Tree:
    return {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}}


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
