"""The images that a lab node can pull, and the program that each one runs."""

from functools import partial

from aliquot_lab.faults import Fault
from aliquot_lab.kube.signal import first, until
from aliquot_lab.node import workloads
from aliquot_lab.node.container import Container, Image, Program
from aliquot_lab.standins import isolator
from aliquot_lab.standins.defects import DEFECTS
from aliquot_lab.standins.fractioning import daemons
from aliquot_lab.standins.fractioning import operator as fractioning
from aliquot_lab.standins.gpu_operator import dcgm_exporter, nfd, operands
from aliquot_lab.standins.gpu_operator import operator as gpu_operator
from aliquot_lab.standins.kai import (
    admission,
    binder,
    grouper,
    hooks,
    reservation,
    scale_adjuster,
    scheduler,
    usage,
)
from aliquot_lab.standins.kai import operator as kai_operator
from aliquot_lab.standins.kai.names import V18

PROGRAMS: dict[str, Program] = {
    "nvidia/gpu-operator": gpu_operator.main,
    "nvidia/driver": operands.driver,
    "nvidia/cloud-native/k8s-driver-manager": operands.driver_manager,
    "nvidia/k8s/container-toolkit": operands.toolkit,
    "nvidia/k8s-device-plugin": operands.device_plugin_or_discovery,
    "nvidia/k8s/dcgm-exporter": dcgm_exporter.main,
    "nvidia/cloud-native/k8s-mig-manager": workloads.placeholder,
    "nfd/node-feature-discovery": nfd.main,
    "gpu-fractioning/operator": fractioning.main,
    "gpu-fractioning/fractiond": daemons.fractiond,
    "gpu-fractioning/mpsd": daemons.mpsd,
    "gpu-fractioning/metricsd": daemons.metricsd,
    "projecthami/kai-resource-isolator": isolator.main,
    "liangjw/kube-webhook-certgen": isolator.certgen,
    "kai-scheduler/operator": kai_operator.main,
    "kai-scheduler/crd-upgrader": hooks.main,
    "kai-scheduler/helm-hooks": hooks.main,
    "kai-scheduler/admission": admission.main,
    "kai-scheduler/podgrouper": grouper.main,
    "kai-scheduler/scheduler": scheduler.main,
    "kai-scheduler/binder": binder.main,
    "kai-scheduler/resourcereservation": reservation.main,
    "kai-scheduler/podgroupcontroller": usage.pod_group_controller,
    "kai-scheduler/queuecontroller": usage.queue_controller,
    "kai-scheduler/nodescaleadjuster": scale_adjuster.main,
    "kai-scheduler/scalingpod": scale_adjuster.scaling_pod,
}
CRASHES = {
    Fault.SCHEDULER_DOWN: "kai-scheduler/scheduler",
    Fault.POD_GROUPER_DOWN: "kai-scheduler/podgrouper",
    Fault.ADMISSION_DOWN: "kai-scheduler/admission",
}
DRIVER_SYSTEMS = ("ubuntu", "rhel", "rhcos", "rocky")
MIRRORED_WORKLOADS = ("library/", "nvidia/cuda")


def pull(image: Image, mirror: str) -> Program | None:
    """Return an image's program, or None. The lab's mirror has upstream's paths only; other registries have any."""
    for (name, tag), defect in DEFECTS.items():
        if image.is_a(name) and image.tag == tag:
            return partial(defect, PROGRAMS[name])
    for fault, name in CRASHES.items():
        if image.is_a(name) and _is_published(name, image):
            return partial(_until_fault, PROGRAMS[name], fault)
    for name, program in PROGRAMS.items():
        if image.is_a(name):
            return program if _is_published(name, image) else None
    if image.is_a("python"):
        return workloads.python
    if image.registry == mirror and not image.path.startswith(MIRRORED_WORKLOADS):
        return None
    return workloads.placeholder


async def _until_fault(program: Program, fault: Fault, container: Container) -> int | None:
    async def crash() -> int:
        await until(lambda: fault in container.host.faults, container.host.changed)
        container.log("panic: runtime error: invalid memory address or nil pointer dereference")
        return 2

    return await (crash() if fault in container.host.faults else first(program(container), crash()))


def _is_published(name: str, image: Image) -> bool:
    if not image.version:
        return False
    match name:
        case "nvidia/driver":
            return image.tag.partition("-")[2].startswith(DRIVER_SYSTEMS)
        case "kai-scheduler/crd-upgrader":
            return image.version < V18
        case "kai-scheduler/helm-hooks":
            return image.version >= V18
    return True
