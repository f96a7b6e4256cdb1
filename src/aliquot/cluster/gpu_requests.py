"""This is the one reader of what a pod requests of GPUs. It reads a pod as Kubernetes and KAI do."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache

from aliquot.model.gpu_request import DeviceKind, DeviceRequest, GpuRequest, ShortLimit
from aliquot.upstream.node_labels import GPU_RESOURCE, MIG_PREFIX, NVIDIA_PREFIX
from aliquot.upstream.pod_keys import (
    CONTAINER_MEMORY_KEY,
    CONTAINER_NAME_ANNOTATION,
    DEVICE_COUNT_ANNOTATION,
    FRACTION_ANNOTATION,
    FRACTION_LIMIT_ANNOTATION,
    LIMIT_SUFFIX,
    MEMORY_ANNOTATION,
    MEMORY_LIMIT_ANNOTATION,
    NV_FRACTIONS_PREFIX,
    REQUEST_SUFFIX,
)
from aliquot.util import quantity
from aliquot.util.trees import Tree, dig

_NO_GPU = GpuRequest()
_DECIMAL = re.compile(r"\+?(\d{1,9}\.?\d{0,30}|\.\d{1,30})([eE][+-]?\d{1,2})?")

_INIT, _STEADY, _OVERHEAD = range(3)
"""What makes a request: an init container that runs to its end, a sidecar or an ordinary container, or the runtime."""
_Amounts = tuple[tuple[int, str, str], ...]
"""Each request of a pod as its maker, its resource and its quantity, in the order in which the containers start."""


def read_gpu_request(pod: Tree) -> GpuRequest:
    """Return what a pod, or a workload's pod template, requests of GPUs. It is cheap for a pod with no GPU."""
    spec, annotations = pod.get("spec") or {}, (pod.get("metadata") or {}).get("annotations") or {}
    written = tuple([(key, text) for key, text in annotations.items() if key in _PARSERS or is_size_key(key)])
    amounts, claims = _written_amounts(spec, NVIDIA_PREFIX), len(spec.get("resourceClaims") or ())
    if not (written or amounts or claims):
        return _NO_GPU
    # A template that was not read from a cluster may have any value in an annotation.
    container = container_name(pod) if written else None
    is_text = isinstance(container, str | None) and all(type(text) is str for _, text in written)
    return (_read_request if is_text else _read_request.__wrapped__)(written, amounts, claims, container)


@lru_cache(maxsize=4096)  # a large cluster's pods have few different requests
def _read_request(
    annotations: tuple[tuple[str, str], ...], amounts: _Amounts, claims: int, container: str | None
) -> GpuRequest:
    written = dict(annotations)
    devices = tuple(
        DeviceRequest(name, int(amount), _kind_of(name)) for name, amount in _charged(amounts).items()
    )
    if not written:
        return GpuRequest(devices, claims)

    values, faults = _parse(written)
    if written.keys() == {DEVICE_COUNT_ANNOTATION}:
        faults.append(
            f"{DEVICE_COUNT_ANNOTATION} needs {FRACTION_ANNOTATION} or {MEMORY_ANNOTATION} beside it"
        )
    if {FRACTION_ANNOTATION, MEMORY_ANNOTATION} <= written.keys():
        faults.append(f"it has both {FRACTION_ANNOTATION} and {MEMORY_ANNOTATION}")
    if any(map(is_size_key, values)) and any(each.kind is DeviceKind.GPU for each in devices):
        faults.append(f"it asks for a part of a GPU and for {GPU_RESOURCE} too")
    return GpuRequest(
        devices,
        claims,
        has_fraction_annotation=any(map(is_size_key, written)),
        annotations=written,
        container=container,
        fraction=values.get(FRACTION_ANNOTATION),
        memory_mib=values.get(MEMORY_ANNOTATION),
        container_request_mib=values.get(f"{NV_FRACTIONS_PREFIX}{container}.{REQUEST_SUFFIX}"),
        limit_mib=values.get(f"{NV_FRACTIONS_PREFIX}{container}.{LIMIT_SUFFIX}"),
        device_count=int(values.get(DEVICE_COUNT_ANNOTATION, 1)),
        faults=tuple(faults),
    )


def read_short_limit(pod: Tree) -> ShortLimit | None:
    """Return what the pod's `gpu-fraction.limit` or `gpu-memory.limit` asks for, or None if it has neither."""
    annotations, request = dig(pod, "metadata.annotations", {}), read_gpu_request(pod)
    found = None
    for key, beside, requested in (
        (FRACTION_LIMIT_ANNOTATION, FRACTION_ANNOTATION, request.fraction),
        (MEMORY_LIMIT_ANNOTATION, MEMORY_ANNOTATION, request.memory_mib),
    ):
        if key not in annotations:
            continue
        text = str(annotations[key])
        if key == FRACTION_LIMIT_ANNOTATION:
            amount = _share(text) if len(text.partition(".")[2]) <= 5 else Fraction(0)
            found, expected = ShortLimit(key, share=amount), "above 0 and below 1, with at most 5 decimals"
        else:
            amount = Fraction(0) if _DECIMAL.fullmatch(text) else _quantity_in_mib(text)
            found, expected = ShortLimit(key, mib=amount), "a quantity with a unit, such as 8Gi"
        if beside not in annotations:
            return ShortLimit(key, fault=f"{key} needs {beside} beside it")
        if amount <= 0:
            return ShortLimit(key, fault=f"{key} is {text!r}, and must be {expected}")
        if requested and amount < requested:
            return ShortLimit(key, fault=f"{key} is {text!r}, which is less than {beside}")
    return found


@lru_cache(maxsize=4096)
def is_size_key(key: str) -> bool:
    """Return whether KAI takes an annotation with this key for the size of a fraction."""
    return key in (FRACTION_ANNOTATION, MEMORY_ANNOTATION) or bool(CONTAINER_MEMORY_KEY.fullmatch(key))


def effective_requests(pod: Tree, prefix: str = "") -> dict[str, Fraction]:
    """Return what a node is charged for the pod, for each resource whose name has the prefix.

    Containers and sidecars add up. An init container runs alone, but for the sidecars that start before it.
    """
    return dict(_charged(_written_amounts(pod.get("spec") or {}, prefix)))


def _written_amounts(spec: Tree, prefix: str) -> _Amounts:
    found = []
    for key in ("initContainers", "containers"):
        for container in spec.get(key) or ():
            if resources := container.get("resources"):
                is_steady = key == "containers" or container.get("restartPolicy") == "Always"
                # Kubernetes takes the limit for a request that is left out.
                requests = {**(resources.get("limits") or {}), **(resources.get("requests") or {})}
                for name, amount in requests.items():
                    if name.startswith(prefix):
                        found.append((_STEADY if is_steady else _INIT, name, str(amount)))
    if overhead := spec.get("overhead"):
        found += [
            (_OVERHEAD, name, str(amount)) for name, amount in overhead.items() if name.startswith(prefix)
        ]
    return tuple(found)


@lru_cache(maxsize=4096)
def _charged(amounts: _Amounts) -> Mapping[str, Fraction]:
    steady, peak, overhead = (defaultdict[str, Fraction](Fraction) for _ in range(3))
    for maker, name, amount in amounts:
        if maker == _INIT:
            peak[name] = max(peak[name], steady.get(name, 0) + quantity.parse(amount))
        else:
            (steady if maker == _STEADY else overhead)[name] += quantity.parse(amount)
    totals = {name: max(steady[name], peak[name]) + overhead[name] for name in steady | peak | overhead}
    return {name: amount for name, amount in totals.items() if amount > 0}


def _kind_of(resource: str) -> DeviceKind:
    # The GPU Operator takes a pod for a user of the driver by the same two prefixes, in cmd/gpu-operator/main.go.
    if resource.startswith(GPU_RESOURCE):
        return DeviceKind.GPU if resource == GPU_RESOURCE else DeviceKind.SLICE
    return DeviceKind.MIG if resource.startswith(MIG_PREFIX) else DeviceKind.OTHER


def container_name(pod: Tree) -> str | None:
    """Return the name of the container that gets the fraction. By default it is the first that is no init container."""
    spec, annotations = pod.get("spec") or {}, dig(pod, "metadata.annotations", {})
    # KAI v0.18 refuses a pod whose name annotation and keys disagree, and an older one reads only the annotation.
    keys = sorted(annotations, key=is_size_key, reverse=True)
    names = [
        annotations.get(CONTAINER_NAME_ANNOTATION),
        *(
            key.removeprefix(NV_FRACTIONS_PREFIX).partition(".")[0]
            for key in keys
            if key.startswith(NV_FRACTIONS_PREFIX)
        ),
        *(each.get("name") for each in spec.get("containers") or ()),
    ]
    return next(filter(None, names), None)


def _parse(written: Mapping[str, str]) -> tuple[dict[str, Fraction], list[str]]:
    """Return the valid values by key, and a description of each invalid one."""
    values, faults = {}, []
    for key, text in written.items():
        parse, expected = _PARSERS.get(key, (_quantity_in_mib, "a quantity such as 4Gi"))
        if (value := parse(str(text))) > 0:
            values[key] = value
        else:
            faults.append(f"{key} is {text!r}, and must be {expected}")
    return values, faults


def _share(text: str) -> Fraction:
    return share if _DECIMAL.fullmatch(text) and (share := Fraction(text)) < 1 else Fraction(0)


def _whole_number(text: str) -> Fraction:
    return Fraction(int(text) if re.fullmatch(r"\+?[0-9]{1,18}", text) else 0)


def _quantity_in_mib(text: str) -> Fraction:
    try:
        size = quantity.parse(text)
    except ValueError:
        return Fraction(0)
    return size / quantity.MIB if size < 2**63 else Fraction(0)


_PARSERS: dict[str, tuple[Callable[[str], Fraction], str]] = {
    FRACTION_ANNOTATION: (_share, "a number above 0 and below 1"),
    MEMORY_ANNOTATION: (_whole_number, "a whole number of MiB, with no unit"),
    DEVICE_COUNT_ANNOTATION: (_whole_number, "a whole number"),
}
"""Each key's parser, which returns 0 for an invalid value, and the words for a valid one."""
