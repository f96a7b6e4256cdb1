"""Reservation pods. Each takes one whole GPU from the kubelet on behalf of the pods that share it."""

import hashlib

from aliquot_lab.kube.kinds import POD
from aliquot_lab.kube.objects import Json, compact, name_of, new
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.kube.signal import forever
from aliquot_lab.node.container import Container
from aliquot_lab.standins.kai import fractions, names

CONTAINER = "resource-reservation"


async def main(container: Container) -> int | None:
    """Tell the binder which GPU this pod was given."""
    if not container.gpus.uuids:
        container.log("unable to initialize NVML: ERROR_LIBRARY_NOT_FOUND")
        return 1
    annotations = {names.RESERVED_GPU: container.gpus.uuids[0]}
    await container.api.patch(container.pod, {"metadata": {"annotations": annotations}})
    await forever()
    return None


def pod_name(node: str, group: str) -> str:
    return f"gpu-reservation-{hashlib.sha256(f'{node}/{group}'.encode()).hexdigest()[:16]}"


def pod_for(binder: Container, tenant: Json, node: Json, group: str) -> Json:
    one_gpu = {GPU: "1"}
    container = {
        "name": CONTAINER,
        "image": binder.flag("resource-reservation-pod-image"),
        "resources": {"requests": one_gpu, "limits": one_gpu},
    }
    spec = {
        "nodeName": name_of(node),
        "serviceAccountName": binder.flag("resource-reservation-service-account"),
        "runtimeClassName": binder.flag("runtime-class-name"),
        "tolerations": tenant["spec"].get("tolerations") if binder.version >= names.V17 else None,
        "containers": [container],
    }
    annotations = {"karpenter.sh/do-not-disrupt": "true"}
    if binder.version >= names.V18 and (share := fractions.share_of(tenant, binder.version)):
        annotations[fractions.nv_key(CONTAINER, names.COMPUTE_MODE)] = share.compute_mode
    return new(
        POD,
        pod_name(name_of(node), group),
        binder.flag("resource-reservation-namespace"),
        labels={"app": binder.flag("resource-reservation-app-label"), names.GPU_GROUP: group},
        annotations=annotations,
        spec=compact(spec),
    )
