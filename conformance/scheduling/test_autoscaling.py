"""Checks that a fraction makes an empty autoscaled pool grow."""

from aliquot.kube import kinds
from aliquot.model.spec import Pool, PoolKind
from aliquot.suite import (
    HALF_GPU,
    SHARING,
    CheckResult,
    CheckScope,
    ClusterUnderTest,
    Failed,
    NotApplicable,
    OptIn,
    ProbeSpec,
    check,
)
from aliquot.suite.gpu import pending_risks
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot.suite.waiting import TimedOut, wait_for
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


@check(
    "scheduling.scale-from-zero",
    "A fraction for an empty autoscaled pool gets a node.",
    modes=SHARING,
    opt_in=OptIn.SCALE_UP,
    scope=CheckScope.CLUSTER,
)
def test_an_empty_pool_scales_up(cluster: ClusterUnderTest, result: CheckResult) -> None:
    if cluster.options.nodes:
        raise NotApplicable("--node names the nodes to use")
    empty = [
        members.pool
        for members in cluster.pools()
        if members.pool.kind is PoolKind.FRACTIONAL and members.pool.autoscaled and not members.live
    ]
    if not empty:
        raise NotApplicable("no autoscaled fractional pool is empty")
    result.expect(
        cluster.has_scale_adjuster,
        "KAI's scale adjuster does not run, and an autoscaler cannot see a fraction.",
        "Set global.clusterAutoscaling.",
    )
    most, new_nodes = cluster.options.max_new_nodes, dict[str, str]()
    result.record(new_nodes=new_nodes, pools_left_empty=[pool.name for pool in empty[most:]])

    for pool in empty[:most]:
        new_nodes[pool.name] = node_for_a_half(cluster, pool)

    beyond = f"; --max-new-nodes left {len(empty) - most} empty" if empty[most:] else ""
    result.passed(", ".join(f"the pool {pool} got {node}" for pool, node in new_nodes.items()) + beyond)


def node_for_a_half(cluster: ClusterUnderTest, pool: Pool) -> str:
    def into_pool(pod: Tree) -> None:
        pod["spec"]["nodeSelector"] = dict(pool.selector)

    def unbound(pods: list[Tree]) -> str | None:
        probe.confirm_alive()
        return None if dig(pods[0], "spec.nodeName") else "Pending"

    probe = cluster.workspace.submit(ProbeSpec("scale", HALF_GPU.annotations, edit=into_pool), node=None)
    what, fields = f"a node in the pool {pool.name}", f"metadata.name={probe.name}"
    try:
        wait_for(
            cluster.api,
            what,
            unbound,
            kinds.POD,
            NAMESPACE,
            fields=fields,
            seconds=cluster.timeouts.scale_up,
        )
    except TimedOut as late:
        scaling = cluster.api.list(kinds.POD, pending_risks.scaling_namespace(cluster))
        if not any(objects.name(pod).endswith(probe.name) for pod in scaling):
            raise Failed(
                f"{late}, and KAI made no scaling pod for it.", "Check node-scale-adjuster."
            ) from None
        raise  # KAI asked, and the cloud may just have no GPU to give
    finally:
        cluster.workspace.remove([probe])
        pending_risks.await_no_scaling_pod(cluster)
    return str(probe.node)
