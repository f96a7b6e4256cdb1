"""In these scenarios the pod does not request what its author meant."""

from tests.why.scenario import scenario
from tests.why.world import SERVICES


@scenario(
    "wrong-scheduler", message=("default-scheduler", "gpu-fraction"), wording="It really asks for no GPU"
)
def scheduler_name_is_left_out(w):
    w.running(schedulerName="default-scheduler")


@scenario("request-misspelt", next_step=("gpu_fraction", "gpu-fraction"))
def misspelt_fraction_beside_a_network_card(w):
    w.running({"gpu_fraction": "0.5"}, resources={"nvidia.com/hostdev": "1"})


@scenario("wrong-scheduler", message=("kai", "kai-scheduler"))
def scheduler_name_is_cut_short(w):
    w.pod({}, gpus=1, schedulerName="kai")


@scenario("request-misspelt", next_step=("gpu_fraction", "gpu-fraction"))
def key_has_an_underscore(w):
    w.running({"gpu_fraction": "0.5"})


@scenario("request-misspelt", next_step=("kai.scheduler/gpu-memory", "gpu-memory"))
def key_has_a_prefix(w):
    w.running({"kai.scheduler/gpu-memory": "4096"})


@scenario("request-misspelt", next_step="nvidia.com/container.main.gpu-memory.limit")
def limit_key_is_misspelt(w):
    w.running({"gpu-memory": "4096", "nvidia.com/containers.main.gpu-memory.limit": "8Gi"})


@scenario("request-misplaced", message=("gpu-fraction", "labels"))
def request_is_a_label(w):
    w.running({}, labels={"gpu-fraction": "0.5"})


@scenario("request-misplaced", next_step="spec.template.metadata.annotations")
def request_is_on_the_deployment(w):
    w.running({}, owner=w.workload(request={}, annotations={"gpu-fraction": "0.5"}))


@scenario("request-unit", next_step=("4 GiB", "4096"))
def gibibytes_for_mebibytes(w):
    w.running({"gpu-memory": "4"})


@scenario("request-unit", message="4096 bytes")
def quantity_without_a_unit(w):
    w.service("kai-operator", version="v0.18.9")
    w.running({"nvidia.com/container.main.gpu-memory.request": "4096"})


@scenario("request-unsupported", message=("v0.17.0", "v0.18"))
def key_is_newer_than_kai(w):
    w.running({"nvidia.com/container.main.gpu-memory.request": "4Gi"})


def on_kai_0_19(w):
    for name in SERVICES:
        w.service(name, version="v0.19.0")


@scenario("request-unsupported", message=("gpu-fraction.limit", "NvFractions", "NonMemoryEnforced"))
def short_limit_outside_nv_fractions(w):
    on_kai_0_19(w)
    w.running({"gpu-fraction": "0.5", "gpu-fraction.limit": "0.7"})


@scenario("request-invalid", message=("gpu-memory.limit", "8192", "unit"))
def short_limit_has_no_unit(w):
    on_kai_0_19(w)
    w.pod({"gpu-memory": "4096", "gpu-memory.limit": "8192"})


@scenario("request-invalid", message=("gpu-memory", "4Gi", "MiB"))
def memory_has_a_unit(w):
    w.pod({"gpu-memory": "4Gi"})


@scenario("request-ignored", message="0.5", details="runai-gpu-group")
def annotation_was_added_to_a_running_pod(w):
    w.running({})["metadata"]["annotations"]["gpu-fraction"] = "0.5"
