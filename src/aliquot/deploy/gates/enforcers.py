"""The enforcers' gates pass when the enforcer runs on each node of each fractional pool.

Only the conformance suite shows that it enforces.
"""

from collections.abc import Iterator

from aliquot.cluster import listing, nodes
from aliquot.cluster.admission import try_half_gpu_pod
from aliquot.cluster.stack import InstalledStack
from aliquot.deploy.gates.waiting import GateContext, UnmetCondition, missing
from aliquot.deploy.gates.workloads import Workloads, condition_met, nodes_to_check
from aliquot.model.spec import GPU_FRACTIONING, HAMI_ISOLATOR, SYSTEM_NAMESPACE, PoolKind
from aliquot.upstream import conditions
from aliquot.upstream.node_labels import FRACTIONING_READY
from aliquot.upstream.object_names import DEFAULT_SCHEDULER, FRACTIOND, FRACTIONING_CONFIG_NAME, LIBSYNC, MPSD
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


def gpu_fractioning(context: GateContext) -> Iterator[UnmetCondition]:
    """Require the fractioning operator, its config, and its two daemons on each node of a fractional pool.

    The config's Ready cannot decide: it is True with no node, and False over one node outside the pools.
    """
    workloads = Workloads(context, context.spec.components[GPU_FRACTIONING])
    if unmet := list(workloads.rolled_out(workloads.main_deployment())):
        yield from unmet
        return
    subject = f"GpuFractioningConfig {FRACTIONING_CONFIG_NAME}"
    config = InstalledStack(context.cluster).fractioning_config
    if config is None or objects.is_deleting(config):
        yield missing(subject, "Turn Helm's hooks on: the chart creates it in one.")
        return
    if dig(config, "status.observedGeneration") != config["metadata"]["generation"]:
        yield UnmetCondition(subject, "a current status from the operator", "none")
        return
    every_node = listing.read_nodes(context.cluster)
    checked, empty_pools = nodes_to_check(context, every_node, PoolKind.FRACTIONAL)
    yield from empty_pools
    yield from enforcer_runs_on(workloads, checked)
    has_others = len(checked) < sum(map(nodes.is_gpu_node, every_node))
    yield from config_is_ready(context, config, has_other_nodes=has_others)


def enforcer_runs_on(workloads: Workloads, checked: list[Tree]) -> Iterator[UnmetCondition]:
    """Require the daemons of an enforcer, whose workloads these are, to be Ready on these nodes."""
    if workloads.component.name == HAMI_ISOLATOR:
        yield from workloads.daemons_on(f"-{LIBSYNC}", checked)
        return
    yield from workloads.daemons_on(f"-{FRACTIOND}", checked)
    yield from workloads.daemons_on(f"-{MPSD}", checked)
    for node in checked:
        yield from condition_met(node, FRACTIONING_READY, f"node {objects.name(node)}")


def config_is_ready(context: GateContext, config: Tree, *, has_other_nodes: bool) -> Iterator[UnmetCondition]:
    """Require the config to be Ready, unless unready pods on nodes that the gate does not judge can explain it."""
    subject = f"GpuFractioningConfig {FRACTIONING_CONFIG_NAME}"
    if has_other_nodes and only_lacks_ready_pods(config):
        context.remarks.append(
            f"{subject} is not Ready, because of nodes that are left out or in no fractional pool"
        )
    else:
        yield from condition_met(config, "Ready", subject)


def only_lacks_ready_pods(config: Tree) -> bool:
    """Return whether the GpuFractioningConfig is unready only because a daemon's pod is, on some node."""
    if objects.condition(config, "Ready").get("reason") not in conditions.FRACTIONING_DAEMONS_UNREADY:
        return False
    daemons = [objects.condition(config, kind) for kind in conditions.FRACTIONING_DAEMON_CONDITIONS]
    reasons = {each.get("reason") for each in daemons if each.get("status") != "True"}
    return bool(reasons) and reasons <= conditions.FRACTIONING_PODS_UNREADY


def hami_isolator(context: GateContext) -> Iterator[UnmetCondition]:
    """Require the isolator's library on each node of a fractional pool, and its webhook to mutate a pod.

    The isolator has no status and its webhook fails open, so only a mutated pod shows that it answers.
    """
    workloads = Workloads(context, context.spec.components[HAMI_ISOLATOR])
    webhook = workloads.main_deployment()
    if unmet := list(workloads.rolled_out(webhook)):
        yield from unmet
        return
    checked, empty_pools = nodes_to_check(context, listing.read_nodes(context.cluster), PoolKind.FRACTIONAL)
    yield from empty_pools
    yield from enforcer_runs_on(workloads, checked)
    # Under the default scheduler KAI's webhook, which may still be in another mode, has no say.
    answer = try_half_gpu_pod(
        context.cluster, SYSTEM_NAMESPACE, context.spec.probe_image, scheduler=DEFAULT_SCHEDULER, isolate=True
    )
    if answer.is_refused_by_policy and not answer.has_isolator_mount:
        context.remarks.append(f"the isolator's webhook was not tried, as a dry run failed: {answer.refusal}")
    elif not answer.has_isolator_mount:
        yield UnmetCondition(
            "a half-GPU pod (dry run)",
            "the isolator's library to be mounted",
            answer.refusal or "an unchanged pod",
            "Check that the API server can reach the isolator's webhook, and has a CA bundle for it.",
            tuple(workloads.deployment_pods(workloads.deployments[webhook])),
        )
