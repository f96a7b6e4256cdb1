"""Lists the fields of a pod that the judgement reads, so that a long list of pods can drop all others."""

from aliquot.cluster.caps.access import is_privileged
from aliquot.cluster.caps.variables import WATCHED
from aliquot.upstream.device_access import DEVICE_MOUNT_ROOT
from aliquot.upstream.pod_keys import PRELOAD_FILE
from aliquot.util.trees import Tree, dig


def container_fields(container: Tree) -> Tree:
    """Return a container's watched variables, their ConfigMaps, its privilege and the mounts that bear on its cap."""
    mounts = container.get("volumeMounts") or ()
    has_preload = any(each["mountPath"] == PRELOAD_FILE for each in mounts)
    kept = {
        "env": [each for each in container.get("env") or () if WATCHED.fullmatch(each["name"])],
        "envFrom": [each for each in container.get("envFrom") or () if "configMapRef" in each],
        "volumeMounts": [each for each in mounts if has_preload or DEVICE_MOUNT_ROOT in each["mountPath"]],
        "securityContext": is_privileged(container) and {"privileged": True},
    }
    return {key: value for key, value in kept.items() if value}


def preload_volumes(pod: Tree) -> list[Tree]:
    """Return the volumes from which a container takes its preload file."""
    names = {
        mount.get("name")
        for key in ("initContainers", "containers")
        for container in dig(pod, f"spec.{key}", [])
        for mount in container.get("volumeMounts") or ()
        if mount["mountPath"] == PRELOAD_FILE
    }
    return [each for each in dig(pod, "spec.volumes", []) if each["name"] in names] if names else []
