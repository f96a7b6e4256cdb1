"""What a pod really asks for, read as Kubernetes and KAI read it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction

from aliquot.upstream.node_labels import GPU_RESOURCE, NVIDIA_PREFIX
from aliquot.upstream.pod_keys import (
    DEVICE_COUNT_ANNOTATION,
    FRACTION_ANNOTATION,
    MEMORY_ANNOTATION,
    NV_FRACTIONS_PREFIX,
)
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count
from aliquot.why.kept_fields import amount

FRACTION, MEMORY, DEVICES = FRACTION_ANNOTATION, MEMORY_ANNOTATION, DEVICE_COUNT_ANNOTATION
CONTAINER_KEY = re.compile(rf"{re.escape(NV_FRACTIONS_PREFIX)}[a-z0-9-]+\.{MEMORY}\.(request|limit)")
_DECIMAL = re.compile(r"\+?(\d{1,9}\.?\d{0,30}|\.\d{1,30})([eE][+-]?\d{1,2})?")


@dataclass
class Request:
    resources: dict[str, Fraction]
    """The pod's effective requests, in cores, bytes and devices."""
    keys: dict[str, str] = field(default_factory=dict)
    """The annotations that ask for a part of a GPU."""
    fraction: Fraction | None = None
    mib: Fraction | None = None
    limit_mib: Fraction | None = None
    devices: int = 1
    claims: int = 0
    """DRA claims, which may be of any device."""
    faults: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, pod: Tree) -> "Request":
        request = cls(_effective_requests(pod), claims=len(dig(pod, "spec.resourceClaims", [])))
        for key, value in objects.annotations(pod).items():
            if key == FRACTION:
                request.fraction = request._read(key, value, _share, "a number above 0 and below 1")
            elif key == MEMORY:
                request.mib = request._read(key, value, _count, "a whole number of MiB, with no unit")
            elif key == DEVICES:
                request.devices = int(request._read(key, value, _count, "a whole number") or 1)
        for key, value in objects.annotations(pod).items():
            if match := CONTAINER_KEY.fullmatch(key):
                mib = request._read(key, value, _mib, "a quantity such as 4Gi")
                request.limit_mib = mib if match[1] == "limit" else request.limit_mib
                request.mib = mib if match[1] == "request" else request.mib
        request.mib = request.mib or request.limit_mib
        if request.keys.keys() == {DEVICES}:
            request.faults.append(f"{DEVICES} needs {FRACTION} or {MEMORY} beside it")
        if {FRACTION, MEMORY} <= request.keys.keys():
            request.faults.append(f"it has both {FRACTION} and {MEMORY}")
        if request.is_fraction and request.gpus:
            request.faults.append(f"it asks for a part of a GPU and for {GPU_RESOURCE} too")
        return request

    def _read(self, key: str, value: str, parse: Callable[[str], Fraction], expected: str) -> Fraction | None:
        self.keys[key] = value
        try:
            if (number := parse(value)) > 0:
                return number
        except ValueError:
            pass
        self.faults.append(f"{key} is {value!r}, and must be {expected}")
        return None

    @property
    def is_fraction(self) -> bool:
        return bool(self.fraction or self.mib)

    @property
    def is_by_memory(self) -> bool:
        """The binder adds a memory request to a pod that asked by fraction. That one does not count."""
        return bool(self.mib and not self.fraction)

    @property
    def gpus(self) -> int:
        return int(self.resources.get(GPU_RESOURCE, 0))

    @property
    def gpu_resources(self) -> dict[str, Fraction]:
        """Whole GPUs, slices and MIG devices."""
        return {name: each for name, each in self.resources.items() if name.startswith(NVIDIA_PREFIX)}

    @property
    def wants_gpu(self) -> bool:
        return self.is_fraction or bool(self.gpu_resources)

    def share_of(self, card_mib: int | None) -> Fraction:
        """The part of one card that it takes; 0 if that cannot be told."""
        return self.fraction or (self.mib / card_mib if self.mib and card_mib else Fraction(0))

    def __str__(self) -> str:
        parts = [
            count(int(each), "GPU") if name == GPU_RESOURCE else f"{int(each)} {name}"
            for name, each in self.gpu_resources.items()
        ]
        if self.is_fraction:
            size = f"{float(self.fraction):g}" if self.fraction else in_mib(self.mib or Fraction(0))
            cards = "a GPU" if self.devices == 1 else f"each of {self.devices} GPUs"
            ceiling = f" with a limit of {in_mib(self.limit_mib)}" if self.limit_mib else ""
            parts.append(f"{size} of {cards}{ceiling}")
        if self.claims:
            parts.append(count(self.claims, "resource claim"))
        return " and ".join(parts) or "no GPU"


def in_mib(mib: Fraction) -> str:
    return f"{int(mib):,} MiB" if mib >= 1 else f"{float(mib * quantity.MIB):g} bytes"


def _share(text: str) -> Fraction:
    return Fraction(text) if _DECIMAL.fullmatch(text) and Fraction(text) < 1 else Fraction(0)


def _count(text: str) -> Fraction:
    return Fraction(int(text)) if re.fullmatch(r"\+?[0-9]{1,18}", text) else Fraction(0)


def _mib(text: str) -> Fraction:
    return amount(text) / quantity.MIB if amount(text) < 2**63 else Fraction(0)


def _effective_requests(pod: Tree) -> dict[str, Fraction]:
    """Containers and sidecars add up; an init container runs alone but for the sidecars before it."""

    def added(total: dict[str, Fraction], written: Tree) -> dict[str, Fraction]:
        return total | {name: total.get(name, 0) + amount(each) for name, each in written.items()}

    def of(container: Tree) -> Tree:
        resources: dict[str, Tree] = container.get("resources", {})
        return resources.get("limits", {}) | resources.get("requests", {})

    steady: dict[str, Fraction] = {}
    peaks: list[tuple[str, Fraction]] = []
    for container in dig(pod, "spec.initContainers", []):
        if container.get("restartPolicy") == "Always":
            steady = added(steady, of(container))
        else:
            peaks += added(steady, of(container)).items()
    for container in objects.containers(pod):
        steady = added(steady, of(container))
    for name, each in peaks:
        steady[name] = max(steady.get(name, each), each)
    return {name: each for name, each in added(steady, dig(pod, "spec.overhead", {})).items() if each > 0}
