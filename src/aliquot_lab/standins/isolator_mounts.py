"""Edits a pod as the HAMi isolator's webhook does. The rig runs this with only the standard library."""

from aliquot_lab.kube.objects import Json, annotations_of, named, put_named

PREFIX = "kai-resource-isolator"
PRELOAD_FILE = "/etc/ld.so.preload"


class UnknownContainer(Exception):
    """The pod names, for its fraction, a container that it does not have."""


def mount_library(folder: str, pod: Json) -> None:
    """Mount the library into a fractional pod. Neither the scheduler nor KAI's mode is looked at."""
    annotations, spec = annotations_of(pod), pod["spec"]
    opted_out = annotations.get(f"{PREFIX}.io/inject", "").lower() == "false"
    if opted_out or not {"gpu-fraction", "gpu-memory"} & annotations.keys():
        return
    name = annotations.get("gpu-fraction-container-name") or spec["containers"][0]["name"]
    init = named(spec.get("initContainers", []), name)
    if not (target := init or named(spec["containers"], name)):
        raise UnknownContainer(f"container {name} not found for fraction request")
    volumes = {f"{PREFIX}-vgpu": folder}
    if not init:
        volumes |= {f"{PREFIX}-containers": f"{folder}/containers", f"{PREFIX}-vgpulock": "/tmp/vgpulock"}
        put_named(
            target, "env", {"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}
        )
        put_named(target, "env", {"name": "CONTAINER_NAME", "value": name})
        put_named(target, "env", {"name": "CONTAINER_VGPU_MOUNT", "value": folder})
    preload = {
        "name": f"{PREFIX}-vgpu",
        "mountPath": PRELOAD_FILE,
        "subPath": "ld.so.preload",
        "readOnly": True,
    }
    mounts: list[Json] = [*({"name": volume, "mountPath": path} for volume, path in volumes.items()), preload]
    present = {mount["mountPath"] for mount in target.setdefault("volumeMounts", [])}
    target["volumeMounts"] += [mount for mount in mounts if mount["mountPath"] not in present]
    for volume, path in volumes.items():
        if not named(
            spec.get("volumes", []), volume
        ):  # As upstream, a volume of that name stays, whatever it holds.
            put_named(
                spec, "volumes", {"name": volume, "hostPath": {"path": path, "type": "DirectoryOrCreate"}}
            )
