"""In these scenarios no node takes the pod."""

from aliquot.kube import kinds
from tests.why.scenario import scenario
from tests.why.world import GPU_TAINT, POOL


@scenario("taint-not-tolerated", next_step="{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}")
def no_toleration(w):
    w.node("gpu-1", taints=[GPU_TAINT])
    w.pending()


@scenario("no-matching-node", details=(POOL, "gpu-shared"))
def selector_has_a_wrong_value(w):
    w.node("gpu-1", labels={POOL: "gpu-shared"})
    w.pending(nodeSelector={POOL: "gpu-share"})


@scenario("no-matching-node", message="nvidia.com/gpu.present DoesNotExist")
def affinity_picks_only_cpu_nodes(w):
    term = {"matchExpressions": [{"key": "nvidia.com/gpu.present", "operator": "DoesNotExist"}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    w.pending(affinity={"nodeAffinity": required})


@scenario("no-gpu-node", next_step="aliquot_pools", details="cpu-1")
def cluster_has_no_gpu(w):
    w.remove(kinds.NODE, "gpu-1")
    w.pending()


@scenario("nodes-unavailable", details=("gpu-1", "upgrade-failed"))
def node_is_cordoned(w):
    w.node("gpu-1", labels={"nvidia.com/gpu-driver-upgrade-state": "upgrade-failed"}, unschedulable=True)
    w.pending()


@scenario("gpus-not-offered", next_step="device plugin")
def device_plugin_is_not_running(w):
    w.node("gpu-1")["status"]["allocatable"]["nvidia.com/gpu"] = "0"
    w.pending()


@scenario("gpus-not-offered", message=("nvidia.com/gpus", "nvidia.com/gpu"))
def resource_is_misspelt(w):
    w.pending({}, resources={"nvidia.com/gpus": "1"})


@scenario("node-takes-no-fractions", wording="Ready is absent")
def fractioning_never_reached_the_node(w):
    w.config(**{"global": {"gpuSharingMode": "NvFractions"}})
    w.pending()


@scenario("request-too-large", details=("gpu-1", "40,900 MiB"))
def v017_rounds_the_card_down(w):
    w.pending({"gpu-memory": "40960"})


@scenario("gpus-full", details=("gpu-1", "12,270 MiB"))
def free_memory_is_in_pieces(w):
    for card in "ab":
        w.running({"gpu-fraction": "0.7"}, name=card, namespace="others", card=card)
    w.pending({"gpu-memory": "20000"})


@scenario("node-full", details=("gpu-1", "4 cores"))
def gpu_node_has_no_cpu_left(w):
    w.running({}, name="hog", namespace="others", resources={"cpu": "14"})
    w.pending(resources={"cpu": "4"})


@scenario("no-node-fits", details="anti-affinity")
def scheduler_has_a_reason_that_is_not_modelled(w):
    w.pending(
        message="no nodes with enough resources were found: 1 node(s) didn't match pod anti-affinity rules."
    )
