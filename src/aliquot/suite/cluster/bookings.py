"""What a bound fraction pod was promised, and what its Pod object shows of a cap. Pure."""

from collections.abc import Callable
from fractions import Fraction

from aliquot.cluster.pods import every_container
from aliquot.suite.pods.probe_specs import container_key
from aliquot.upstream.pod_keys import (
    CONTAINER_NAME_ANNOTATION,
    DEVICES_SUFFIX,
    FRACTION_ANNOTATION,
    HAMI_LIMIT,
    MEMORY_ANNOTATION,
    NV_FRACTIONS_PREFIX,
    PRELOAD_FILE,
)
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/plugins/gpusharing/gpu_sharing.go
CDI_KIND = "k8s.device-plugin.nvidia.com/gpu"
ROUNDING = 0.01
"""KAI rounds a pod's portion of a card to two decimals."""

ReadConfigMap = Callable[[str], Tree | None]


def container_of(pod: Tree) -> Tree | None:
    """The container that the fraction is for. None if the pod names one that it does not have."""
    annotations = objects.annotations(pod)
    keyed = (
        key.removeprefix(NV_FRACTIONS_PREFIX).partition(".")[0]
        for key in annotations
        if key.startswith(NV_FRACTIONS_PREFIX)
    )
    name = annotations.get(CONTAINER_NAME_ANNOTATION) or next(keyed, objects.containers(pod)[0]["name"])
    return next((each for each in every_container(pod) if each["name"] == name), None)


def keyed_mib(pod: Tree, suffix: str) -> int | None:
    """The per-container `request` or `limit`, if it is one that fractiond would accept."""
    key = container_key(f"{MEMORY_ANNOTATION}.{suffix}", dig(container_of(pod), "name", ""))
    try:
        text = objects.annotations(pod)[key]
        return quantity.mib(text) if quantity.parse(text) >= quantity.MIB else None
    except (KeyError, ValueError):
        return None


def booked_mib(pod: Tree, card_mib: int) -> int | None:
    """What the pod takes of each of its GPUs, by what its author asked for."""
    annotations = objects.annotations(pod)
    try:
        if FRACTION_ANNOTATION in annotations:
            return int(Fraction(annotations[FRACTION_ANNOTATION]) * card_mib)
        if MEMORY_ANNOTATION in annotations:
            return int(annotations[MEMORY_ANNOTATION])
    except (ValueError, ZeroDivisionError):
        return None
    return keyed_mib(pod, "request") or keyed_mib(pod, "limit")


def hami_mib(text: str | None) -> int | None:
    """The library takes anything that it cannot read, and 0, as no limit."""
    number, unit = (text or "")[:-1], (text or "")[-1:].lower()
    per_unit = {"k": Fraction(1, 1024), "m": Fraction(1), "g": Fraction(1024)}
    return (int(int(number) * per_unit[unit]) or None) if number.isdecimal() and unit in per_unit else None


def size_fault(cap_mib: int, pod: Tree, card_mib: int | None) -> str | None:
    booked = booked_mib(pod, card_mib) if card_mib else None
    if card_mib and booked and abs(cap_mib - booked) > card_mib * ROUNDING * 1.05:
        return f"was given {cap_mib:,} MiB, but asked for {booked:,} MiB"
    return None


def hami_variable(pod: Tree) -> Tree:
    """The entry that sets the limit; empty if there is none."""
    variables = reversed(dig(container_of(pod), "env", []))
    return next((each for each in variables if each["name"] == HAMI_LIMIT), {})


def hami_fault(pod: Tree, card_mib: int | None, read_config_map: ReadConfigMap) -> str | None:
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
    if (container := container_of(pod)) is None:
        return "asks for memory for a container that it does not have"
    if (request_mib := keyed_mib(pod, "request") or keyed_mib(pod, "limit")) is None:
        return (
            "has no memory request that fractiond can use: it is under 1 MiB, or KAI bound it in another mode"
        )
    devices = objects.annotations(pod).get(container_key(DEVICES_SUFFIX, container["name"]))
    if not devices:
        return "was not bound under NvFractions: it has no gpus.devices annotation"
    if not all(device.startswith(f"{CDI_KIND}=") for device in devices.split(",")):
        return f"got its GPU as {devices}, not as a CDI device, so the hook that sets the limit did not run"
    return size_fault(request_mib, pod, card_mib)
