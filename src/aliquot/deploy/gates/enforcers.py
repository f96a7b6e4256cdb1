"""An enforcer is ready when it runs on each node of each fractional pool. Only conformance shows that it enforces."""

from collections.abc import Iterator

from aliquot.cluster import listing, nodes
from aliquot.cluster.admission import try_half_gpu_pod
from aliquot.cluster.stack import InstalledStack
from aliquot.deploy.gates.waiting import GateContext, UnmetCondition
from aliquot.deploy.gates.workloads import Workloads, condition_met, judged_nodes
from aliquot.model.spec import GPU_FRACTIONING, HAMI_ISOLATOR, SYSTEM_NAMESPACE, PoolKind
from aliquot.upstream.node_labels import FRACTIONING_READY
from aliquot.upstream.object_names import DEFAULT_SCHEDULER, FRACTIOND, FRACTIONING_CONFIG_NAME, LIBSYNC, MPSD
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

# A node with a broken driver or toolkit also makes the ClusterPolicy unready, and the second reason then replaces
# the first. The second is also given for a ClusterPolicy that cannot be read, while every daemon is ready.
# Source: kai-scheduler/gpu-fractioning@c449effe operator/internal/common/daemonmgr/status.go
# Source: kai-scheduler/gpu-fractioning@2e66fcc0 operator/internal/controller/dependency_checker.go
_DAEMONS_UNREADY = ("ComponentNotReady", "GPUOperatorNotReady")
_DAEMON_CONDITIONS = ("FractiondReady", "MpsdReady")
_PODS_UNREADY = {"PartiallyAvailable", "RolloutInProgress"}


def gpu_fractioning(look: GateContext) -> Iterator[UnmetCondition]:
    """The config's Ready is True when no node matches, and False when one node outside our pools cannot comply."""
    workloads = Workloads(look, look.spec.components[GPU_FRACTIONING])
    if unmet := list(workloads.rolled_out(workloads.main_deployment())):
        yield from unmet
        return
    subject = f"GpuFractioningConfig {FRACTIONING_CONFIG_NAME}"
    config = InstalledStack(look.cluster).fractioning_config
    if config is None or objects.is_deleting(config):
        yield UnmetCondition(
            subject, "it to exist", "none", "The chart creates it in a hook, so hooks must be on."
        )
        return
    if dig(config, "status.observedGeneration") != config["metadata"]["generation"]:
        yield UnmetCondition(subject, "the operator to have seen it", "no current status")
        return
    every_node = listing.read_nodes(look.cluster)
    judged, empty_pools = judged_nodes(look, every_node, PoolKind.FRACTIONAL)
    yield from empty_pools
    yield from workloads.daemons_on(f"-{FRACTIOND}", judged)
    yield from workloads.daemons_on(f"-{MPSD}", judged)
    for node in judged:
        yield from condition_met(node, FRACTIONING_READY, f"node {objects.name(node)}")
    has_others = len(judged) < sum(map(nodes.is_gpu_node, every_node))
    yield from config_is_ready(look, config, has_other_nodes=has_others)


def config_is_ready(look: GateContext, config: Tree, *, has_other_nodes: bool) -> Iterator[UnmetCondition]:
    """Require the config to be Ready, unless unready pods on nodes that the gate does not judge can explain it."""
    subject = f"GpuFractioningConfig {FRACTIONING_CONFIG_NAME}"
    if has_other_nodes and only_lacks_ready_pods(config):
        look.remarks.append(
            f"{subject} is not Ready, because of nodes that are left out or in no fractional pool"
        )
    else:
        yield from condition_met(config, "Ready", subject)


def only_lacks_ready_pods(config: Tree) -> bool:
    """Return whether the GpuFractioningConfig is unready only because a daemon's pod is, on some node."""
    if objects.condition(config, "Ready").get("reason") not in _DAEMONS_UNREADY:
        return False
    daemons = [objects.condition(config, kind) for kind in _DAEMON_CONDITIONS]
    reasons = {each.get("reason") for each in daemons if each.get("status") != "True"}
    return bool(reasons) and reasons <= _PODS_UNREADY


def hami_isolator(look: GateContext) -> Iterator[UnmetCondition]:
    """The isolator has no status, and its webhook fails open: only a mutated pod shows that it answers."""
    workloads = Workloads(look, look.spec.components[HAMI_ISOLATOR])
    webhook = workloads.main_deployment()
    if unmet := list(workloads.rolled_out(webhook)):
        yield from unmet
        return
    judged, empty_pools = judged_nodes(look, listing.read_nodes(look.cluster), PoolKind.FRACTIONAL)
    yield from empty_pools
    yield from workloads.daemons_on(f"-{LIBSYNC}", judged)
    # Under the default scheduler KAI's webhook, which may still be in another mode, has no say.
    answer = try_half_gpu_pod(
        look.cluster, SYSTEM_NAMESPACE, look.spec.probe_image, scheduler=DEFAULT_SCHEDULER, isolate=True
    )
    if answer.is_refused_by_policy and not answer.has_isolator_mount:
        look.remarks.append(f"the isolator's webhook was not tried, as a dry run failed: {answer.refusal}")
    elif not answer.has_isolator_mount:
        yield UnmetCondition(
            "a half-GPU pod (dry run)",
            "the isolator's library to be mounted",
            answer.refusal or "an unchanged pod",
            "The API server cannot reach the isolator's webhook, or has no CA bundle for it.",
            tuple(workloads.deployment_pods(workloads.deployments[webhook])),
        )
