"""These scenarios involve time-slicing or MIG."""

from aliquot.kube import kinds
from aliquot.model.spec import Pool, PoolKind
from tests.why.scenario import scenario
from tests.why.world import GPU_TAINT, NO_GPUS, POOL, SHARED, TOLERANT, condition


@scenario("time-slicing-unselected", next_step="nvidia.com/device-plugin.config=quarters")
def no_node_selects_the_profile(w):
    w.profile()
    w.fill()
    w.pending({}, gpus=1, message=NO_GPUS)


@scenario("time-slicing-unselected", details=("sliced", "4"))
def node_of_a_sliced_pool_is_whole(w):
    w.pools = [Pool("sliced", PoolKind.TIME_SLICED, {POOL: "sliced"}, replicas=4)]
    w.node("gpu-1", labels={POOL: "sliced"})
    w.fill()
    w.pending({}, gpus=1, message=NO_GPUS)


@scenario("double-sharing", message=("gpu-1", "device plugin"), details=("8", "nvidia.com/gpu.count", "2"))
def fraction_on_a_sliced_node(w):
    w.node("gpu-1", slices=4)
    w.running()


@scenario("double-sharing", message="MIG")
def fraction_on_a_mig_node(w):
    w.node("gpu-1", labels={"nvidia.com/mig.config": "all-1g.5gb"})
    w.running()


@scenario("slice-not-whole-gpu", message=("gpu-2", "4"), details="gpu-1")
def pools_share_a_taint_and_the_pod_got_a_slice(w):
    w.node("gpu-1", taints=[GPU_TAINT])
    w.node("gpu-2", slices=4, taints=[GPU_TAINT])
    w.running({}, gpus=1, node="gpu-2", **TOLERANT)


@scenario("slice-not-whole-gpu", "ok", details="gpu-2")
def pools_share_a_taint_and_the_pod_was_lucky(w):
    w.node("gpu-2", slices=4)
    w.running({}, gpus=1)


@scenario("slice-count-unknown", message=("gpu-shared", "4"), in_files="node-coming")
def karpenter_has_no_overlay(w):
    w.profile()
    w.node_pool(labels={"nvidia.com/device-plugin.config": "quarters"})
    w.claim(condition("Launched", True))
    w.pending({}, gpus=1, message=NO_GPUS, **SHARED)


@scenario("slice-count-unknown", message=("gpu-shared", "8"))
def profile_of_aliquots_has_its_count_in_its_name(w):
    w.node_pool(labels={"nvidia.com/device-plugin.config": "aliquot-time-sliced-8"})
    w.add(kinds.NODE_OVERLAY, "o", spec={"capacity": {"example.dev/other": "1"}})
    w.pending({}, gpus=1, message=NO_GPUS, minutes=1, **SHARED)


@scenario("slice-count-unknown", wording="No NodeOverlay")
def overlay_is_for_another_pool(w):
    karpenter_has_no_overlay(w)
    requirements = [{"key": POOL, "operator": "In", "values": ["elsewhere"]}]
    w.add(kinds.NODE_OVERLAY, "o", spec={"requirements": requirements, "capacity": {"nvidia.com/gpu": "4"}})


def with_overlay(w, *conditions, gpus=4):
    karpenter_has_no_overlay(w)
    requirements = [
        {"key": POOL, "operator": "In", "values": ["gpu-shared"]},
        {"key": "karpenter.k8s.aws/instance-gpu-count", "operator": "In", "values": ["1"]},
    ]
    spec = {"requirements": requirements, "capacity": {"nvidia.com/gpu": str(gpus)}}
    w.add(kinds.NODE_OVERLAY, "o", spec=spec, status={"conditions": list(conditions)})


@scenario("node-coming", "waiting", details=("gpu-shared-x7k2p", "Registered"))
def overlay_is_right(w):
    with_overlay(w, condition("ValidationSucceeded", True))


@scenario("slice-count-unknown", wording="has no verdict")
def overlay_is_ignored_since_the_feature_gate_is_off(w):
    with_overlay(w)


@scenario("slice-count-unknown", details=("NodeOverlay o", "Conflict"))
def overlay_conflicts_with_another(w):
    with_overlay(w, condition("ValidationSucceeded", False, "Conflict", "conflict with another overlay"))


@scenario("slice-count-unknown", details=("NodeOverlay o", "nvidia.com/gpu", "1"))
def overlay_counts_cards(w):
    with_overlay(w, condition("ValidationSucceeded", True), gpus=1)
