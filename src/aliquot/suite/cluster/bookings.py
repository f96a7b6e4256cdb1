"""These functions judge from its Pod object whether a bound fraction has the cap that its mode needs."""

import math
from collections.abc import Callable
from fractions import Fraction

from aliquot.cluster.gpu_requests import container_name, read_gpu_request
from aliquot.cluster.pods import every_container
from aliquot.upstream.pod_keys import CDI_KIND, DEVICES_SUFFIX, HAMI_LIMIT, NV_FRACTIONS_PREFIX, PRELOAD_FILE
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

ROUNDING = 0.01
"""KAI rounds a pod's portion of a card to two decimals."""

ReadConfigMap = Callable[[str], Tree | None]


def container_of(pod: Tree) -> Tree | None:
    """Return the container that gets the pod's fraction, or None if the pod names one that it does not have."""
    name = container_name(pod)
    return next((each for each in every_container(pod) if each["name"] == name), None)


def keyed_mib(pod: Tree, suffix: str) -> int | None:
    """Return the container's own `request` or `limit` as fractiond reads it: rounded up, and at least 1 MiB."""
    request = read_gpu_request(pod)
    mib = {"request": request.container_request_mib, "limit": request.limit_mib}.get(suffix)
    return math.ceil(mib) if mib and mib >= 1 else None


def booked_mib(pod: Tree, card_mib: int) -> int | None:
    """Return the MiB that the pod's fraction takes of each of its GPUs, or None if it has no valid size."""
    return read_gpu_request(pod).booked_mib(card_mib)


def hami_mib(text: str | None) -> int | None:
    """Return the limit that HAMi's library reads from its variable. It takes 0, or anything unreadable, for none."""
    number, unit = (text or "")[:-1], (text or "")[-1:].lower()
    per_unit = {"k": Fraction(1, 1024), "m": Fraction(1), "g": Fraction(1024)}
    return (int(int(number) * per_unit[unit]) or None) if number.isdecimal() and unit in per_unit else None


def size_fault(cap_mib: int, pod: Tree, card_mib: int | None) -> str | None:
    """Describe how a cap differs from the pod's request, or return None if only by rounding."""
    booked = booked_mib(pod, card_mib) if card_mib else None
    if faults := read_gpu_request(pod).faults:
        return f"was given {cap_mib:,} MiB for a request that is not valid: {faults[0]}"
    if card_mib and booked and abs(cap_mib - booked) > card_mib * ROUNDING * 1.05:
        return f"was given {cap_mib:,} MiB, but asked for {booked:,} MiB"
    return None


def hami_variable(pod: Tree) -> Tree:
    """Return the entry of `env` that sets HAMi's limit in the fraction's container, or an empty mapping."""
    variables = reversed(dig(container_of(pod), "env", []))
    return next((each for each in variables if each["name"] == HAMI_LIMIT), {})


def hami_fault(pod: Tree, card_mib: int | None, read_config_map: ReadConfigMap) -> str | None:
    """Describe why HamiCore does not cap the pod at its request, or return None if it does."""
    container = container_of(pod) or {}
    if PRELOAD_FILE not in (mount["mountPath"] for mount in container.get("volumeMounts", [])):
        return "has no HAMi library: it opted out, or the isolator's webhook did not handle it"
    variable = hami_variable(pod)
    text = variable.get("value")
    if source := dig(variable, "valueFrom.configMapKeyRef"):
        text = dig(read_config_map(source["name"]), "data", {}).get(source["key"])
    if (cap_mib := hami_mib(text)) is None:
        return f"has no usable {HAMI_LIMIT}: KAI bound it in another mode, or to a node with no memory label"
    return size_fault(cap_mib, pod, card_mib)


def nv_fractions_fault(pod: Tree, card_mib: int | None) -> str | None:
    """Describe why NvFractions does not cap the pod at its request, or return None if it does."""
    if (container := container_of(pod)) is None:
        return "asks for memory for a container that it does not have"
    if (request_mib := keyed_mib(pod, "request") or keyed_mib(pod, "limit")) is None:
        return (
            "has no memory request that fractiond can use: it is under 1 MiB, or KAI bound it in another mode"
        )
    devices = objects.annotations(pod).get(f"{NV_FRACTIONS_PREFIX}{container['name']}.{DEVICES_SUFFIX}")
    if not devices:
        return "was not bound under NvFractions: it has no gpus.devices annotation"
    if not all(device.startswith(f"{CDI_KIND}=") for device in devices.split(",")):
        return f"got its GPU as {devices}, not as a CDI device, so the hook that sets the limit did not run"
    return size_fault(request_mib, pod, card_mib)
