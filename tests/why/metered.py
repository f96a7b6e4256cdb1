"""Gives a World running fractions on known cards, and the exporters that measure them."""

from aliquot.kube import kinds
from tests.why.world import condition

NV, HAMI = "NvFractions", "HamiCore"
KEY = "nvidia.com/container.main."
EXPORTERS = {
    "metricsd": ("gpu-fractioning", {"app.kubernetes.io/component": "fractiond"}, 2112),
    "monitor": ("kai-resource-isolator", {"app.kubernetes.io/component": "kai-vgpu-monitor"}, 9394),
    "dcgm": ("gpu-operator", {"app": "nvidia-dcgm-exporter"}, 9400),
}


def fraction(w, name="work", share="0.5", *, card="a", node="gpu-1", limit=None, **options):
    """Add a running fraction as KAI leaves it in the World's mode, and the reservation pod of the card GPU-`card`."""
    annotations, container = {"gpu-fraction": share}, {}
    if w.items[kinds.KAI_CONFIG, "", "kai-config"]["spec"]["global"]["gpuSharingMode"] == NV:
        annotations[f"{KEY}gpu-memory.request"] = f"{int(float(share) * 40960)}Mi"
        annotations[f"{KEY}gpus.devices"] = f"k8s.device-plugin.nvidia.com/gpu=GPU-{card}"
    else:
        container["env"] = [{"name": "CUDA_DEVICE_MEMORY_LIMIT", "value": f"{int(float(share) * 40960)}m"}]
        container["volumeMounts"] = [{"name": "vgpu", "mountPath": "/etc/ld.so.preload"}]
    annotations |= {f"{KEY}gpu-memory.limit": limit} if limit else {}
    pod = w.running(annotations, name=name, card=card, node=node, **options)
    pod["spec"]["containers"][0] |= container
    pod["status"]["containerStatuses"] = [{"name": "main", "ready": True, "state": {"running": {}}}]
    w.reservation(card, {"phase": "Running", "conditions": [condition("Ready", True)]}, node)
    reserved = {"annotations": {"run.ai/reserve_for_gpu_index": f"GPU-{card}"}}
    w.add(kinds.POD, f"gpu-reservation-{card}", "kai-resource-reservation", metadata=reserved)
    return pod


def exporter(
    w, which, page, node="gpu-1", *, minutes=600, ready=True, port=None, path="/metrics", **container
):
    namespace, labels, usual_port = EXPORTERS[which]
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": which, "controller": True}
    w.pages[f"{which}-{node}", port or usual_port, path] = page
    return w.add(
        kinds.POD,
        f"{which}-{node}",
        namespace,
        minutes=minutes,
        metadata={"labels": labels, "ownerReferences": [owner]},
        spec={"nodeName": node, "containers": [{"name": which, **container}]},
        status={"phase": "Running", "conditions": [condition("Ready", ready)]},
    )


def driver_page(card="a", metric="gpu_fractioning_gpu_memory_used_bytes", **mib_by_pod):
    return "".join(
        f'{metric}{{gpu="0",gpu_uuid="GPU-{card}",namespace="team",pod="{pod}",pod_uuid="uid-{pod}"}} '
        f"{mib * 2**20:.11e}\n"
        for pod, mib in mib_by_pod.items()
    )


def monitor_page(card_mib=None, **mib_by_pod):
    lines = [
        f'hami_vgpu_memory_used_bytes{{container="main",device_uuid="GPU-a",namespace="team",pod="{pod}"}} '
        f"{mib * 2**20}\n"
        for pod, mib in mib_by_pod.items()
    ]
    if card_mib is not None:
        lines.append(f'hami_host_gpu_memory_used_bytes{{device_uuid="GPU-a"}} {card_mib * 2**20}\n')
    return "".join(lines)


def dcgm_page(**mib_by_card):
    return "".join(
        f'DCGM_FI_DEV_FB_USED{{gpu="0",UUID="GPU-{card}"}} {mib}\n' for card, mib in mib_by_card.items()
    )


def in_mode(w, mode):
    w.config(**{"global": {"gpuSharingMode": mode}})
    w.service("kai-operator", version="v0.18.9")
    return w
