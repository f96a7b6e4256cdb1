"""Lists the fields of a pod that the judgement reads, so that a long list of pods can drop all others."""

from functools import lru_cache

from aliquot.cluster.caps.access import is_privileged
from aliquot.cluster.caps.variables import WATCHED
from aliquot.upstream.device_access import DEVICE_MOUNT_ROOT
from aliquot.upstream.pod_keys import PRELOAD_FILE
from aliquot.util.trees import Tree, dig

_is_watched = lru_cache(maxsize=4096)(WATCHED.fullmatch)


def container_fields(container: Tree) -> Tree:
    """Return a container's watched variables, their ConfigMaps, its privilege and the mounts that bear on its cap."""
    kept: Tree = {}
    if variables := [each for each in container.get("env") or () if _is_watched(each["name"])]:
        kept["env"] = variables
    if sources := [each for each in container.get("envFrom") or () if "configMapRef" in each]:
        kept["envFrom"] = sources
    if kept_mounts := mounts(container):
        kept["volumeMounts"] = kept_mounts
    if is_privileged(container):
        kept["securityContext"] = {"privileged": True}
    return kept


def mounts(container: Tree) -> list[Tree]:
    """Return a container's mounts of devices, or all of its mounts if one is of the preload file."""
    found = []
    for mount in (every := container.get("volumeMounts") or ()):
        if mount["mountPath"] == PRELOAD_FILE:
            return list(every)
        if DEVICE_MOUNT_ROOT in mount["mountPath"]:
            found.append(mount)
    return found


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
