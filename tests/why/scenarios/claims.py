"""In these scenarios GPUs are given through DRA."""

from aliquot.kube import kinds
from tests.why.scenario import scenario
from tests.why.world import NO_GPUS

DRIVER = "gpu.nvidia.com"


def dra_node(w, gpus=1):
    w.remove(kinds.NODE)
    w.node("dra-1", gpus=0)
    w.add(kinds.DEVICE_CLASS, DRIVER)
    devices = [{"name": f"gpu-{number}"} for number in range(gpus)]
    spec = {"driver": DRIVER, "nodeName": "dra-1", "pool": {"name": "dra-1"}, "devices": devices}
    w.add(kinds.RESOURCE_SLICE, "dra-1-gpus", spec=spec)


def claim(w, name, namespace="team", *, users=0, device_class=DRIVER, queue="vision"):
    results = [{"driver": DRIVER, "pool": "dra-1", "device": "gpu-0"}]
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": [{"name": "any"}] * users}
    return w.add(
        kinds.RESOURCE_CLAIM,
        name,
        namespace,
        metadata={"labels": {"kai.scheduler/queue": queue} if queue else {}},
        spec={"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": device_class}}]}},
        status=status if users else {},
    )


def claiming(w, name="card"):
    return w.pending({}, resourceClaims=[{"name": "gpu", "resourceClaimName": name}])


@scenario("claim-missing", message=("team/crad", "card?"), in_files=None)
def claim_is_misspelt(w):
    dra_node(w)
    claim(w, "card")
    claiming(w, "crad")


@scenario("claim-missing", message="one-gpu", details="FailedResourceClaimCreation")
def claim_template_is_missing(w):
    dra_node(w)
    pod = w.pending({}, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}])
    w.event(pod, "FailedResourceClaimCreation", 'resource claim template "one-gpu": not found')


@scenario("claim-in-other-queue", next_step="kai.scheduler/queue=vision")
def shared_claim_has_no_queue_label(w):
    dra_node(w)
    claim(w, "card", queue=None)
    claiming(w)


@scenario("claim-has-no-device", message="gpu.example.dev", in_files=None)
def device_class_does_not_exist(w):
    dra_node(w)
    claim(w, "card", device_class="gpu.example.dev")
    claiming(w)


@scenario("claim-has-no-device", message="ResourceSlice", in_files=None)
def dra_driver_publishes_nothing(w):
    dra_node(w)
    w.remove(kinds.RESOURCE_SLICE)
    claim(w, "card")
    claiming(w)


@scenario("claim-has-no-device", details="others/holder")
def another_claim_holds_the_only_gpu(w):
    dra_node(w)
    claim(w, "holder", "others", users=1)
    claim(w, "card")
    claiming(w)


@scenario(
    "claim-counted-twice", message="v0.17.0", details=("dra-1", 2, "others/shared"), next_step="v0.17.1"
)
def shared_claim_closes_its_node_to_every_pod(w):
    dra_node(w)
    claim(w, "shared", "others", users=2)
    w.pending({}, message=NO_GPUS)


@scenario("claim-counted-twice", details=("2 GPUs", 2))
def shared_claim_hides_the_free_gpu_beside_it(w):
    dra_node(w, gpus=2)
    claim(w, "shared", "others", users=2)
    claim(w, "card")
    claiming(w)


@scenario("gpus-not-offered", message=("dra-1", "DRA"))
def fraction_meets_only_dra_nodes(w):
    dra_node(w)
    w.pending()


@scenario("claim-not-prepared", details="the driver is not registered")
def kubelet_cannot_prepare_the_claim(w):
    pod = w.starting({"waiting": {"reason": "ContainerCreating"}})
    w.event(pod, "FailedPrepareDynamicResources", "the driver is not registered")
