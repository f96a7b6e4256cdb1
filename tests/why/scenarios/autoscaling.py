"""In these scenarios a node is coming for the pod, or fails to."""

from aliquot.kube import kinds
from aliquot.model.spec import Pool, PoolKind
from tests.why.scenario import scenario
from tests.why.world import NO_GPUS, POOL, SHARED, condition

STEPS = ("Launched", "Registered", "Initialized")
AT_LIMIT = "all available instance types exceed limits for nodepool (NodePool={})"


def empty_pool(w, *, adjuster=True, minutes=20):
    w.remove(kinds.NODE, "gpu-1")
    w.config(nodeScaleAdjuster={"service": {"enabled": adjuster}})
    w.node_pool()
    return w.pending(minutes=minutes, **SHARED)


def refused(w, *objections):
    """A pod for a whole GPU of the empty pool, which Karpenter has turned down."""
    w.remove(kinds.NODE, "gpu-1")
    w.node_pool()
    pod = w.pending({}, gpus=1, message=NO_GPUS, **SHARED)
    message = f"Failed to schedule pod, {'; '.join(objections)}"
    w.event(pod, "FailedScheduling", message, source={"component": "karpenter"})
    return pod


@scenario("no-scale-adjuster", next_step="global.clusterAutoscaling")
def nothing_asks_for_a_node(w):
    empty_pool(w, adjuster=False)


@scenario("no-scale-adjuster", message="shared")
def nothing_asks_another_autoscaler(w):
    empty_pool(w, adjuster=False)
    w.remove(kinds.NODE_POOL)
    w.pools = [Pool("shared", PoolKind.FRACTIONAL, {POOL: "gpu-shared"}, autoscaled=True)]


@scenario("node-expected", "waiting", message="NodePool gpu-shared", in_files=None)
def pod_was_just_created(w):
    empty_pool(w, minutes=0)


@scenario("node-coming", "waiting", details="Nominated")
def scaling_pod_is_nominated(w):
    empty_pool(w, minutes=4)
    scaling = w.pod({}, name="team-work", namespace="kai-scale-adjust", gpus=1, minutes=3)
    w.claim(condition("Launched", "Unknown", "AwaitingReconciliation"))
    w.event(scaling, "Nominated", "Pod should schedule on: nodeclaim/gpu-shared-x7k2p")


@scenario("node-coming", "waiting", details=("new", "nvidia.com/gpu"))
def node_is_installing_its_driver(w):
    empty_pool(w, minutes=6)
    labels = {POOL: "gpu-shared", "karpenter.sh/nodepool": "gpu-shared", "nvidia.com/gpu.present": "true"}
    w.node("new", gpus=0, labels=labels, minutes=3)


@scenario("node-coming", "unknown", message="5 h")
def claims_come_and_go_for_hours(w):
    empty_pool(w, minutes=300)
    w.claim(condition("Launched", True))


@scenario("node-coming", "unknown", details="RegistrationFailed")
def node_pool_reports_that_machines_do_not_join(w):
    empty_pool(w, minutes=10)
    w.node_pool(status={"conditions": [condition("NodeRegistrationHealthy", False, "RegistrationFailed")]})
    w.claim(condition("Launched", True))


@scenario("no-scale-adjuster", message="NodePool gpu-shared", next_step="global.clusterAutoscaling=true")
def fraction_is_nominated_for_a_node_whose_gpus_are_taken(w):
    pod = empty_pool(w, adjuster=False, minutes=4)
    w.node("full", labels={POOL: "gpu-shared", "karpenter.sh/nodepool": "gpu-shared"})
    w.fill("full")
    w.claim(*(condition(step, True) for step in STEPS), minutes=600, nodeName="full")
    w.event(pod, "Nominated", "Pod should schedule on: nodeclaim/gpu-shared-x7k2p, node/full")


@scenario("no-scale-adjuster", message="NodePool gpu-shared", next_step="global.clusterAutoscaling=true")
def fraction_has_bought_a_node_with_no_gpu(w):
    empty_pool(w, adjuster=False, minutes=4)
    w.node("new", gpus=0, labels={POOL: "gpu-shared", "karpenter.sh/nodepool": "gpu-shared"}, minutes=2)
    w.claim(condition("Launched", True), nodeName="new", allocatable={"cpu": "16"})


@scenario("node-stuck", wording="remove that startup taint")
def startup_taint_stays(w):
    empty_pool(w, minutes=50)
    done = [condition(step, True) for step in STEPS[:2]]
    w.claim(*done, condition("Initialized", "Unknown", "StartupTaintsExist"), minutes=40)


@scenario("node-stuck", details="ResourceNotRegistered")
def node_never_gets_its_device_plugin(w):
    empty_pool(w, minutes=50)
    done = [condition(step, True) for step in ("Launched", "Registered")]
    w.claim(*done, condition("Initialized", "Unknown", "ResourceNotRegistered"), minutes=40)


@scenario("node-launch-failed", details="VCPULimitExceeded")
def cloud_quota_is_used_up(w):
    empty_pool(w)
    w.claim(condition("Launched", "Unknown", "VCPULimitExceeded", "over the quota"))


@scenario("node-launch-failed", details="insufficient capacity")
def failed_claim_is_already_deleted(w):
    empty_pool(w)
    w.event(w.claim(), "InsufficientCapacityError", "creating instance, insufficient capacity")
    w.remove(kinds.NODE_CLAIM)


@scenario("node-pool-limit", details=("gpu-shared", "8 nvidia.com/gpu", "8"))
def node_pool_is_at_its_limit(w):
    empty_pool(w)
    w.node_pool(spec={"limits": {"nvidia.com/gpu": 8}}, status={"resources": {"nvidia.com/gpu": "8"}})


@scenario("node-pool-limit", details="NodeClassNotFound")
def the_only_other_node_pool_is_not_ready(w):
    node_pool_is_at_its_limit(w)
    unready = {"conditions": [condition("NodeClassReady", False, "NodeClassNotFound")]}
    w.node_pool("gpu-shared-spot", labels={POOL: "gpu-shared"}, status=unready)


@scenario("node-pool-limit", details=("gpu-shared", "32 cpu", "40"))
def less_than_a_node_is_left_under_the_limit(w):
    refused(w, "did not tolerate taint (taint=other:NoSchedule)", AT_LIMIT.format("gpu-shared"))
    w.node_pool(spec={"limits": {"cpu": 40}}, status={"resources": {"cpu": "32"}})


@scenario("node-pool-limit", details=("gpu-shared", "1 nodes", "1"))
def last_node_under_the_limit_is_for_other_pods(w):
    refused(w, "words that a later release has changed")
    w.node_pool(spec={"limits": {"nodes": 1}}, status={"resources": {"nodes": "1"}})
    w.claim(condition("Launched", True))


@scenario("node-pool-limit", details=("gpu-shared", "8 nvidia.com/gpu", "8"))
def lack_of_capacity_is_over_since_a_later_launch(w):
    node_pool_is_at_its_limit(w)
    claim = w.claim(*(condition(step, True) for step in STEPS), minutes=5)
    failed = claim | {"metadata": {"name": "gpu-shared-b4f9q"}}
    w.event(failed, "InsufficientCapacityError", "insufficient capacity", minutes=8)


@scenario("autoscaler-idle", details="FailedScheduling: no instance type has enough resources")
def only_another_node_pool_is_at_its_limit(w):
    refused(w, AT_LIMIT.format("gpu-shared-spot"), "no instance type has enough resources")


@scenario("autoscaler-idle", details="NodeClassNotFound")
def node_pool_is_not_ready(w):
    empty_pool(w, minutes=0)
    w.node_pool(status={"conditions": [condition("NodeClassReady", False, "NodeClassNotFound")]})


@scenario("autoscaler-idle", details="NoCompatibleInstanceTypes")
def node_pool_allows_no_instance_type(w):
    empty_pool(w, minutes=0)
    w.event(w.node_pool(), "NoCompatibleInstanceTypes", "requirements filtered out all instance types")


@scenario("node-expected", "waiting", message="NodePool gpu-shared", in_files=None)
def only_the_default_scheduler_has_spoken(w):
    empty_pool(w, minutes=0)
    scaling = w.pod({}, name="team-work", namespace="kai-scale-adjust", schedulerName="default-scheduler")
    w.event(scaling, "FailedScheduling", "any words", reportingComponent="default-scheduler")


@scenario("autoscaler-idle", message="NodePool gpu-shared", next_step="node-scale-adjuster", in_files=None)
def autoscaler_does_nothing(w):
    empty_pool(w)


@scenario("taint-not-tolerated", details=("NodePool gpu-shared", "nvidia.com/gpu:NoSchedule"))
def pod_does_not_tolerate_the_empty_pool(w):
    empty_pool(w)["spec"]["tolerations"] = []


@scenario("no-matching-node", details="NodePool gpu-shared")
def selector_needs_a_label_that_comes_after_boot(w):
    empty_pool(w)["spec"]["nodeSelector"]["nvidia.com/gpu.product"] = "NVIDIA-L4"
