"""In these scenarios no node takes the pod."""

from aliquot.kube import kinds
from tests.why.scenario import scenario
from tests.why.world import GPU_TAINT, POOL


@scenario("taint-not-tolerated", "{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}")
def no_toleration(w):
    w.node("gpu-1", taints=[GPU_TAINT])
    w.pending()


@scenario("no-matching-node", f"The values of {POOL} in use: gpu-shared")
def selector_has_a_wrong_value(w):
    w.node("gpu-1", labels={POOL: "gpu-shared"})
    w.pending(nodeSelector={POOL: "gpu-share"})


@scenario("no-matching-node", "No GPU node matches")
def affinity_picks_only_cpu_nodes(w):
    term = {"matchExpressions": [{"key": "nvidia.com/gpu.present", "operator": "DoesNotExist"}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    w.pending(affinity={"nodeAffinity": required})


@scenario("no-gpu-node", "Add a GPU node")
def cluster_has_no_gpu(w):
    w.remove(kinds.NODE, "gpu-1")
    w.pending()


@scenario("nodes-unavailable", "driver upgrade (upgrade-failed)")
def node_is_cordoned(w):
    w.node("gpu-1", labels={"nvidia.com/gpu-driver-upgrade-state": "upgrade-failed"}, unschedulable=True)
    w.pending()


@scenario("gpus-not-offered", "device plugin")
def device_plugin_is_not_running(w):
    w.node("gpu-1")["status"]["allocatable"]["nvidia.com/gpu"] = "0"
    w.pending()


@scenario("gpus-not-offered", "Did you mean nvidia.com/gpu?")
def resource_is_misspelt(w):
    w.pending({}, resources={"nvidia.com/gpus": "1"})


@scenario("node-takes-no-fractions", "Ready is absent")
def fractioning_never_reached_the_node(w):
    w.config(**{"global": {"gpuSharingMode": "NvFractions"}})
    w.pending()


@scenario("request-too-large", "KAI counts 40,900 MiB")
def v017_rounds_the_card_down(w):
    w.pending({"gpu-memory": "40960"})


@scenario("gpus-full", "at most 12,270 MiB left")
def free_memory_is_in_pieces(w):
    for card in "ab":
        w.running({"gpu-fraction": "0.7"}, name=card, namespace="others", card=card)
    w.pending({"gpu-memory": "20000"})


@scenario("node-full", "less than 4 cores")
def gpu_node_has_no_cpu_left(w):
    w.running({}, name="hog", namespace="others", resources={"cpu": "14"})
    w.pending(resources={"cpu": "4"})


@scenario("no-node-fits", "anti-affinity")
def scheduler_has_a_reason_that_is_not_modelled(w):
    w.pending(
        message="no nodes with enough resources were found: 1 node(s) didn't match pod anti-affinity rules."
    )
