"""A node is coming, or is not."""

from aliquot.kube import kinds
from aliquot.spec import Pool, PoolKind
from tests.why.scene import scene
from tests.why.world import POOL, SHARED, condition


def empty_pool(w, *, adjuster=True, minutes=20):
    w.remove(kinds.NODE, "gpu-1")
    w.config(nodeScaleAdjuster={"service": {"enabled": adjuster}})
    w.node_pool()
    return w.pending(minutes=minutes, **SHARED)


@scene("no-scale-adjuster", "global.clusterAutoscaling")
def nothing_asks_for_a_node(w):
    empty_pool(w, adjuster=False)


@scene("no-scale-adjuster", "pool shared could start one")
def nothing_asks_another_autoscaler(w):
    empty_pool(w, adjuster=False)
    w.remove(kinds.NODE_POOL)
    w.pools = [Pool("shared", PoolKind.FRACTIONAL, {POOL: "gpu-shared"}, autoscaled=True)]


@scene("node-expected", "can start one", "waiting", in_files=None)
def pod_was_just_created(w):
    empty_pool(w, minutes=0)


@scene("node-coming", "Nominated", "waiting")
def scaling_pod_is_nominated(w):
    empty_pool(w, minutes=4)
    scaling = w.pod({}, name="team-work", namespace="kai-scale-adjust", gpus=1, minutes=3)
    w.event(scaling, "Nominated", "Pod should schedule on: nodeclaim/gpu-shared-x7k2p")


@scene("node-coming", "no allocatable nvidia.com/gpu so far", "waiting")
def node_is_installing_its_driver(w):
    empty_pool(w, minutes=6)
    labels = {POOL: "gpu-shared", "karpenter.sh/nodepool": "gpu-shared", "nvidia.com/gpu.present": "true"}
    w.node("new", gpus=0, labels=labels, minutes=3)


@scene("node-coming", "others may have failed to join", "unknown")
def claims_come_and_go_for_hours(w):
    empty_pool(w, minutes=300)
    w.claim(condition("Launched", True))


@scene("node-stuck", "ResourceNotRegistered")
def node_never_gets_its_device_plugin(w):
    empty_pool(w, minutes=50)
    done = [condition(step, True) for step in ("Launched", "Registered")]
    w.claim(*done, condition("Initialized", "Unknown", "ResourceNotRegistered"), minutes=40)


@scene("node-launch-failed", "VcpuLimitExceeded")
def cloud_quota_is_used_up(w):
    empty_pool(w)
    w.claim(condition("Launched", "Unknown", "LaunchFailed", "creating instance, VcpuLimitExceeded"))


@scene("node-launch-failed", "insufficient capacity")
def failed_claim_is_already_deleted(w):
    empty_pool(w)
    w.event(w.claim(), "InsufficientCapacityError", "creating instance, insufficient capacity")
    w.remove(kinds.NODE_CLAIM)


@scene("node-pool-limit", "a limit of 8")
def node_pool_is_at_its_limit(w):
    empty_pool(w)
    w.node_pool(spec={"limits": {"nvidia.com/gpu": 8}}, status={"resources": {"nvidia.com/gpu": "8"}})


@scene("autoscaler-idle", "no node is being started", in_files=None)
def autoscaler_does_nothing(w):
    empty_pool(w)


@scene("taint-not-tolerated", "NodePool gpu-shared has the taint")
def pod_does_not_tolerate_the_empty_pool(w):
    empty_pool(w)["spec"]["tolerations"] = []


@scene("no-matching-node", "NodePool gpu-shared cannot start such a node")
def selector_needs_a_label_that_comes_after_boot(w):
    empty_pool(w)["spec"]["nodeSelector"]["nvidia.com/gpu.product"] = "NVIDIA-L4"
