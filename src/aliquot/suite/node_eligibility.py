"""Decides which nodes a probe can go to, and which nodes are simulated."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from aliquot.cluster import fitness
from aliquot.cluster.node_admission import AdmissionReason, admission_of, has_taint
from aliquot.cluster.nodes import allocatable_gpus, card_mib, pool_of, replicas_on
from aliquot.model.spec import Pool, PoolKind, Spec
from aliquot.suite.timeouts import Timeouts
from aliquot.upstream.node_labels import GPU_RESOURCE, MEMORY_LABEL, PRODUCT_LABEL, SIMULATOR_KEYS
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

FOR_FRACTIONS = (PoolKind.FRACTIONAL,)
FOR_WHOLE_GPUS = (PoolKind.FRACTIONAL, PoolKind.EXCLUSIVE)


def is_simulated(node: Tree) -> bool:
    """Return whether the node has a label or an annotation of a known simulator."""
    marks = objects.labels(node) | objects.annotations(node)
    return marks.get("type") == "kwok" or any(marks.get(key, "false") != "false" for key in SIMULATOR_KEYS)


def is_simulated_device(device: Tree) -> bool:
    """Return whether a GPU that a probe has opened says in its name that it is simulated."""
    return "(simulated)" in device["name"]


def model(node: Tree) -> str:
    """Return the node's GPU model, as its label names it."""
    return objects.labels(node).get(PRODUCT_LABEL, "unknown model")


def pool_and_model(node: Tree, spec: Spec) -> str:
    """Return `pool/model` for the node. The suite takes nodes that agree in both to be alike."""
    pool = pool_of(node, spec.pools)
    return f"{pool.name if pool else 'no pool'}/{model(node)}"


def is_joining(node: Tree, pool: Pool, timeouts: Timeouts, spec: Spec | None = None) -> bool:
    """Return whether the node is so new that its driver may not be ready, and is an autoscaler's or still closed."""
    age = datetime.now(UTC) - datetime.fromisoformat(node["metadata"]["creationTimestamp"])
    is_expected = pool.autoscaled or (spec is not None and is_closed(node, spec))
    return is_expected and age < timedelta(seconds=timeouts.scale_up)


def is_closed(node: Tree, spec: Spec) -> bool:
    """Return whether admission keeps new tenants off the node, while probes can go there."""
    return spec.node_admission and has_taint(node, spec.node_admission_taint)


def is_being_admitted(node: Tree, spec: Spec) -> bool:
    """Return whether the node is closed, and an admitter is proving it or waits for its stack."""
    reason = admission_of(node, spec.node_admission_taint).reason
    return is_closed(node, spec) and reason in (AdmissionReason.WAITING_FOR_STACK, AdmissionReason.PROVING)


def tolerations(spec: Spec) -> list[Tree]:
    """Return the tolerations of the suite's pods: for nvidia.com/gpu, the taints of every pool, and admission."""
    found = [{"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}]
    for pool in spec.pools:
        found += [toleration for toleration in pool.tolerations if toleration not in found]
    return found + [toleration for toleration in spec.admission_tolerations if toleration not in found]


def why_unreachable(node: Tree, spec: Spec) -> str | None:
    """Return why no pod of the suite can be placed on the node, or None if one can."""
    if not objects.holds(node, "Ready"):
        return "not Ready"
    if dig(node, "spec.unschedulable"):
        return "cordoned"
    for taint in dig(node, "spec.taints", []):
        if taint["effect"] != "PreferNoSchedule" and not objects.tolerates(tolerations(spec), taint):
            if taint["key"] == spec.node_admission_taint and not spec.node_admission:
                return f"has the admission taint {taint['key']}, and aliquot_node_admission is off"
            return f"has the taint {taint['key']}, which no pool declares"
    return None


def why_unfit(node: Tree, spec: Spec, pool_kinds: Collection[PoolKind] = FOR_FRACTIONS) -> str | None:
    """Return why no probe for these kinds of pool should go to the node, even if it had a free GPU."""
    pool = pool_of(node, spec.pools)
    if pool is None:
        return "in no pool"
    if pool.kind not in pool_kinds:
        return f"in the {pool.kind} pool {pool.name}"
    if reason := why_unreachable(node, spec):
        return reason
    if not allocatable_gpus(node):
        return "offers no nvidia.com/gpu"
    # There an nvidia.com/gpu is only a part of a card, and the rest may be a tenant's.
    if pool.kind is PoolKind.TIME_SLICED:
        return None if replicas_on(node) > 1 else "offers no slices"
    if fitness.overbooking_fault(node):
        return "offers slices of its GPUs"
    if pool_kinds == FOR_FRACTIONS and not card_mib(node):
        return f"lacks the label {MEMORY_LABEL}"
    return None
