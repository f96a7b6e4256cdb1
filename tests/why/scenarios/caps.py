"""In these scenarios a pod runs, and can take GPU memory that is not booked for it."""

from aliquot.kube import kinds
from tests.cluster.fraction_pods import CUDA_IMAGE, HAMI, LIMIT, NV, VISIBLE, admit, bind, container, variable
from tests.why.scenario import scenario
from tests.why.world import HALF


def half(w, mode, *containers, annotations=None, **options):
    """Run a half in a cluster of this mode, with its share in the first container. Return its ConfigMaps' data."""
    w.config(**{"global": {"gpuSharingMode": mode.value}})
    w.service("kai-operator", version="v0.18.9")
    pod = w.running(HALF | (annotations or {}), containers=list(containers or [container("main")]), **options)
    first = pod["spec"]["containers"][0]
    made = [
        w.add(kinds.CONFIG_MAP, name, "team", data=data) for name, data in admit(pod, mode, first).items()
    ]
    bind(pod, mode, first)
    return [each["data"] for each in made]


@scenario(
    "not-capped", details=("exporter", f"{VISIBLE}=all"), next_step="aliquot_block_nvidia_visible_devices"
)
def second_container_asks_for_every_gpu(w):
    half(w, NV, container("main"), container("exporter", variable(VISIBLE, "all")))


@scenario("not-capped", wording="has no HAMi library")
def pod_opted_out_of_the_isolator(w):
    half(w, HAMI, annotations={"kai-resource-isolator.io/inject": "false"})


@scenario("not-capped", details=("40,960 MiB", "20,480 MiB"))
def limit_was_raised_in_its_config_map(w):
    half(w, HAMI)[0][LIMIT] = "40960m"


@scenario("not-capped", objects="api-1")
def one_replica_of_three_opted_out(w):
    owner = w.workload()
    for number, inject in enumerate(("true", "false", "true")):
        half(
            w,
            HAMI,
            annotations={"kai-resource-isolator.io/inject": inject},
            name=f"api-{number}",
            owner=owner,
        )


@scenario("gpu-memory-label-missing", message="HamiCore", wording=f"has no usable {LIMIT}")
def hami_pod_was_bound_without_a_limit(w):
    del w.node("gpu-1")["metadata"]["labels"]["nvidia.com/gpu.memory"]
    del half(w, HAMI)[0][LIMIT]


@scenario("share-in-wrong-container", message="istio-proxy", next_step="gpu-fraction-container-name")
def injected_proxy_takes_the_share(w):
    half(w, NV, container("istio-proxy"), container("main"))


@scenario("share-in-wrong-container", wording="which has no GPU")
def injected_proxy_takes_the_share_where_the_variable_is_blocked(w):
    half(w, NV, container("istio-proxy"), container("main", variable(VISIBLE, "void")))


@scenario("gpu-without-request", details=CUDA_IMAGE)
def cuda_image_under_the_nvidia_runtime_requests_nothing(w):
    w.config(**{"global": {"gpuSharingMode": NV.value}})
    w.running({}, runtimeClassName="nvidia", containers=[container("main", image=CUDA_IMAGE)])


@scenario("cap-in-doubt", "ok", details="debug")
def second_container_is_privileged(w):
    half(w, NV, container("main"), container("debug", securityContext={"privileged": True}))
