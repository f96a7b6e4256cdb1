"""Reads what part of a GPU a pod asks for, and does KAI's arithmetic on it."""

import math
from dataclasses import dataclass

from aliquot_lab.kube import quantity
from aliquot_lab.kube.objects import Json, annotations_of, labels_of
from aliquot_lab.standins.kai import names
from aliquot_lab.versions import Version

NV_SUFFIXES = (names.REQUEST, names.LIMIT, names.COMPUTE_MODE, names.DEVICES)
UNLABELLED_MIB = 100


@dataclass(frozen=True)
class Share:
    """A request for part of each of ``devices`` GPUs: ``mib`` if that is set, else ``fraction``."""

    fraction: float
    mib: int
    devices: int
    compute_mode: str

    def booked_mib(self, capacity: int) -> int:
        return self.mib or int(self.fraction * capacity)

    def portion(self, capacity: int) -> float:
        """Return the part of a GPU that counts against a queue and sizes the cap, for MiB rounded up to 0.01."""
        return math.ceil(self.mib / capacity * 100) / 100 if self.mib else self.fraction


def container_keys(pod: Json) -> dict[tuple[str, str], str]:
    """Return the well-formed ``nvidia.com/container.*`` annotations, by container and suffix."""
    found = {}
    for key, value in annotations_of(pod).items():
        container, _, suffix = key.removeprefix(names.NV_PREFIX).partition(".")
        if key.startswith(names.NV_PREFIX) and suffix in NV_SUFFIXES:
            found[container, suffix] = value
    return found


def nv_key(container: str, suffix: str) -> str:
    return f"{names.NV_PREFIX}{container}.{suffix}"


def is_fractional(pod: Json, version: Version) -> bool:
    if {names.FRACTION, names.MEMORY} & annotations_of(pod).keys():
        return True
    suffixes = {suffix for _, suffix in container_keys(pod)}
    return version >= names.V18 and bool(suffixes & {names.REQUEST, names.LIMIT})


def container_name(pod: Json, version: Version) -> str:
    """Return the name of the one container that gets the share. It may not exist."""
    by_key = (container for container, _ in container_keys(pod) if version >= names.V18)
    return annotations_of(pod).get(names.CONTAINER_NAME) or next(by_key, pod["spec"]["containers"][0]["name"])


def share_of(pod: Json, version: Version) -> Share | None:
    """Return a pod's share, or None if it asks for none or in a way that cannot be read."""
    annotations = annotations_of(pod)
    keys = {suffix: value for (_, suffix), value in container_keys(pod).items() if version >= names.V18}
    try:
        exact = keys.get(names.REQUEST) or keys.get(names.LIMIT)
        share = Share(
            fraction=float(annotations.get(names.FRACTION, 0)),
            mib=quantity.to_mib(exact) if exact else int(annotations.get(names.MEMORY, 0)),
            devices=int(annotations.get(names.DEVICE_COUNT, 1)),
            compute_mode=keys.get(names.COMPUTE_MODE, names.TIME_SLICING),
        )
    except ValueError:
        return None
    return share if share.mib > 0 or 0 < share.fraction < 1 else None


def labelled_mib(node: Json) -> int | None:
    label = labels_of(node).get(names.GPU_MEMORY_LABEL, "")
    return int(label) if label.isdecimal() and int(label) else None


def capacity_mib(node: Json, version: Version) -> int:
    """Return the MiB that the scheduler bookings against on each of a node's GPUs."""
    mib = labelled_mib(node) or UNLABELLED_MIB
    if mib >= quantity.MIB:
        mib //= quantity.MIB
    return mib if version >= names.V18 else max(mib - mib % 100, 1)


def groups_of(pod: Json) -> list[str]:
    """Return the GPU groups in a pod's labels: one plain label, or one label for each of several devices."""
    return [value for key, value in labels_of(pod).items() if key.partition("/")[0] == names.GPU_GROUP]
