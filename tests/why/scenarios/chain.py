"""In these scenarios a node offers no GPUs, too few, or under another name."""

from aliquot.kube import kinds
from tests.why.scenario import scenario
from tests.why.world import GPU_TAINT, TOLERANT, condition

GPU = "nvidia.com/gpu"
CRASHING = {
    "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    "lastState": {"terminated": {"exitCode": 1}},
}
BLOCKED = {"state": {"running": {}}}


def offering(w, allocatable, capacity=None, name=GPU, **options):
    status = w.node("gpu-1", **options)["status"]
    del status["allocatable"][GPU]
    status["allocatable"][name] = str(allocatable)
    status["capacity"] = {name: str(allocatable if capacity is None else capacity)}


def operand(w, app, container=None, state=None):
    status = {"phase": "Running", "conditions": [condition("Ready", not state)]}
    status["containerStatuses"] = [{"name": container, **state}] if state else []
    return w.add(
        kinds.POD,
        f"nvidia-{app}-daemonset-x",
        "gpu-operator",
        metadata={"labels": {"app": f"nvidia-{app}-daemonset"}},
        spec={"nodeName": "gpu-1", "containers": [{"name": container or "main"}]},
        status=status,
    )


@scenario(
    "gpus-not-offered",
    message=("gpu-1", "gpu-operator/nvidia-driver-daemonset-x"),
    details="No devices were found",
    next_step="-c nvidia-driver-ctr",
)
def driver_finds_no_card_and_all_above_it_wait(w):
    offering(w, 0)
    operand(w, "device-plugin", "toolkit-validation", BLOCKED)
    operand(w, "container-toolkit", "driver-validation", BLOCKED)
    driver = operand(w, "driver", "nvidia-driver-ctr", BLOCKED)
    w.event(driver, "Unhealthy", "Startup probe failed: No devices were found", type="Warning")
    w.pending()


@scenario(
    "gpus-not-offered", message="gpu-operator/nvidia-container-toolkit-daemonset-x", details="no such socket"
)
def toolkit_crashes_above_a_sound_driver(w):
    offering(w, 0)
    operand(w, "driver")
    operand(w, "container-toolkit", "nvidia-container-toolkit-ctr", CRASHING)
    w.log_texts["nvidia-container-toolkit-daemonset-x --previous"] = (
        "unable to restart containerd: no such socket"
    )
    w.pending()


@scenario("gpus-not-offered", details="eighths")
def device_plugin_lacks_the_nodes_profile(w):
    offering(w, 0, labels={"nvidia.com/device-plugin.config": "eighths"})
    operand(w, "device-plugin", "config-manager-init", CRASHING)
    w.pending()


@scenario("gpus-not-offered", next_step="nvidia.com/gpu.deploy.operands=false")
def node_has_opted_out_of_the_operands(w):
    offering(w, 0, labels={"nvidia.com/gpu.deploy.operands": "false"})
    w.pending()


@scenario("gpus-not-offered", next_step="nvidia.com/gpu:NoSchedule")
def device_plugin_does_not_tolerate_the_node(w):
    offering(w, 0, taints=[GPU_TAINT])
    w.pending(**TOLERANT)


@scenario("gpus-not-offered", message=(2, 2, "unhealthy"), next_step="Xid")
def every_card_is_unhealthy(w):
    offering(w, 0, 2)
    operand(w, "device-plugin")
    w.pending()


@scenario("gpus-missing", message=("gpu-1", 1, 2, "unhealthy"), details="XidCriticalError")
def the_card_that_would_be_free_is_unhealthy(w):
    offering(w, 1, 2)
    operand(w, "device-plugin")
    w.log_texts["nvidia-device-plugin-daemonset-x"] = "XidCriticalError: Xid=79 on Device=GPU-b"
    w.fill(gpus=1)
    w.pending()


@scenario("gpus-missing", message=("gpu-1", 1, 2))
def device_plugin_sees_fewer_cards_than_the_node_has(w):
    offering(w, 1)
    w.pending({}, gpus=2)


@scenario("request-too-large")
def even_the_unhealthy_card_would_not_be_enough(w):
    offering(w, 1, 2)
    w.pending({}, gpus=3)


@scenario("gpus-not-offered", message=(GPU, "gpu-1", f"{GPU}.shared"), next_step="renameByDefault")
def slices_are_renamed(w):
    offering(w, 8, name=f"{GPU}.shared")
    w.pending({}, gpus=1)


@scenario("gpus-not-offered", message=(f"{GPU}.shared", "gpu-1", GPU))
def slices_are_not_renamed(w):
    w.node("gpu-1", slices=4)
    w.pending({}, resources={f"{GPU}.shared": "1"})


@scenario("gpus-not-offered", next_step="nvidia.com/mig-1g.5gb")
def cards_are_cut_into_mig_devices(w):
    offering(w, 14, name="nvidia.com/mig-1g.5gb")
    w.pending({}, gpus=1)
