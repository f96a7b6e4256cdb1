"""Finds the GPUs that a container asks the container runtime for, which it can do without KAI's knowledge."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

from aliquot.cluster.caps.variables import Variable
from aliquot.upstream import chart_objects, device_access, pod_keys
from aliquot.upstream.device_access import ALL_DEVICES, NRI_DEVICES_ANNOTATION
from aliquot.upstream.object_names import RUNTIME_CLASS
from aliquot.upstream.pod_keys import DEVICES_SUFFIX, NV_FRACTIONS_PREFIX, VISIBLE_DEVICES
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


@dataclass(frozen=True)
class RuntimeSettings:
    """These settings decide which requests for a GPU the runtime obeys. The defaults are the GPU Operator's."""

    runtime_class: str = RUNTIME_CLASS
    is_default_runtime: bool | None = False
    """Whether nvidia is the default runtime. It is None if the hosts have their own toolkit."""
    has_cdi: bool = True
    has_nri_plugin: bool = False
    accepts_variable: bool = True
    """Whether NVIDIA_VISIBLE_DEVICES counts in a container that is not privileged."""
    accepts_mounts: bool = False

    @classmethod
    def of(cls, cluster_policy: Tree | None) -> Self:
        """Return the settings that a ClusterPolicy gives the toolkit."""
        if not cluster_policy:
            return cls(is_default_runtime=None)
        has_cdi = chart_objects.offers_cdi(cluster_policy)
        is_managed = dig(cluster_policy, "spec.toolkit.enabled", True)
        flags = {
            each["name"]: each.get("value", "").lower() in ("true", "1")
            for each in dig(cluster_policy, "spec.toolkit.env", [])
            if is_managed
        }
        chosen = (is_on for name, is_on in flags.items() if pod_keys.DEFAULT_RUNTIME_VARIABLE.fullmatch(name))
        return cls(
            dig(cluster_policy, "spec.operator.runtimeClass", RUNTIME_CLASS),
            next(chosen, not has_cdi) if is_managed else None,
            has_cdi,
            bool(dig(cluster_policy, "spec.cdi.nriPluginEnabled")),
            flags.get(pod_keys.TOOLKIT_ACCEPTS_VARIABLE, True),
            flags.get(device_access.TOOLKIT_ACCEPTS_MOUNTS, False),
        )

    def runs_under_nvidia(self, pod: Tree, has_share: bool) -> bool | None:
        """Return whether NVIDIA's runtime starts all of the pod's containers, or None if that does not show."""
        if self.has_nri_plugin:
            return False
        if has_share:  # Without the NRI plugin, that runtime is how a fraction gets its own GPU.
            return True
        if named := dig(pod, "spec.runtimeClassName"):
            # A class of any other name may have NVIDIA's handler too.
            return True if named == self.runtime_class or named.startswith(RUNTIME_CLASS) else None
        return self.is_default_runtime


class AccessRoute(Enum):
    """Where a container's request to the runtime is written."""

    IMAGE = auto()
    VARIABLE = auto()
    ANNOTATION = auto()
    MOUNT = auto()


class DeviceAccess(NamedTuple):
    """A container's request to the runtime for GPUs."""

    route: AccessRoute
    means: str
    """How it asks, as words that can follow "through"."""
    devices: tuple[str, ...] | None
    """The devices that it names, or None if only its image or a Secret would show them."""

    def exceeds(self, booked: int, uuids: set[str]) -> bool:
        """Return whether it names more GPUs than were booked for it, or others, where the UUIDs of those are known."""
        names = {device.rpartition("=")[2] for device in self.devices or ()}
        are_known = bool(uuids) and all(uuids)
        return ALL_DEVICES in names or len(names) > booked or (are_known and not names <= uuids)


def is_privileged(container: Tree) -> bool:
    return bool(dig(container, "securityContext.privileged"))


def fractiond_devices(pod: Tree, container: Tree) -> DeviceAccess | None:
    """Return the devices that an annotation has fractiond give the container."""
    key = f"{NV_FRACTIONS_PREFIX}{container['name']}.{DEVICES_SUFFIX}"
    return _access(AccessRoute.ANNOTATION, f"the annotation {key}", objects.annotations(pod).get(key, ""))


def runtime_devices(
    pod: Tree, container: Tree, variables: Mapping[str, Variable], runtime: RuntimeSettings, has_share: bool
) -> DeviceAccess | None:
    """Return what the container asks of the toolkit in a way that the toolkit may obey, or None if that is no GPU."""
    if runtime.has_nri_plugin:
        return _from_nri_annotation(pod, container)
    if runtime.runs_under_nvidia(pod, has_share) is False:
        return None
    if runtime.accepts_mounts and (mounted := _from_mounts(container)):
        return mounted
    if not (runtime.accepts_variable or is_privileged(container)):
        return None
    if (variable := variables.get(VISIBLE_DEVICES)) is None:
        if device_access.CUDA_BASE_IMAGE.search(image := container.get("image", "")):
            means = f"its image {image}, which sets {VISIBLE_DEVICES}=all"
            return DeviceAccess(AccessRoute.IMAGE, means, (ALL_DEVICES,))
        return DeviceAccess(AccessRoute.IMAGE, "its image", None)
    source = f" from the ConfigMap {variable.config_map}" if variable.config_map else ""
    if variable.value is None:
        return DeviceAccess(AccessRoute.VARIABLE, f"{VISIBLE_DEVICES}{source}", None)
    return _access(AccessRoute.VARIABLE, f"{VISIBLE_DEVICES}={variable.value}{source}", variable.value)


def _from_nri_annotation(pod: Tree, container: Tree) -> DeviceAccess | None:
    annotations = objects.annotations(pod)
    # NRI takes the first of these scopes that is there.
    for scope in (f"/container.{container['name']}", "/pod", ""):
        if (listed := annotations.get(key := f"{NRI_DEVICES_ANNOTATION}{scope}")) is not None:
            if device_access.MANAGEMENT_CDI_KIND in listed:
                return None
            return _access(AccessRoute.ANNOTATION, f"the annotation {key}: {listed}", listed)
    return None


def _from_mounts(container: Tree) -> DeviceAccess | None:
    root = device_access.DEVICE_MOUNT_ROOT
    paths = (posixpath.normpath(each["mountPath"]) for each in container.get("volumeMounts") or ())
    names = [posixpath.basename(path) for path in paths if path.startswith(f"{root}/")]
    return _access(AccessRoute.MOUNT, f"a mount in {root}", ",".join(names))


def _access(route: AccessRoute, means: str, listed: str) -> DeviceAccess | None:
    """Return the request for a list of devices, or None if the toolkit reads the list as no GPU."""
    devices = tuple(filter(None, map(str.strip, listed.split(","))))
    if device_access.NO_RUNTIME in devices or set(devices) <= {device_access.NO_DEVICES}:
        return None
    return DeviceAccess(route, means, devices)
