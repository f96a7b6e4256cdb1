"""Refuses the pods that KAI's validating webhook refuses, in the words of each version."""

import math
import re

from aliquot_lab.kube import quantity
from aliquot_lab.kube.objects import Json, annotations_of, containers_of, dig, named, put_named
from aliquot_lab.standins.kai import fractions, names
from aliquot_lab.standins.webhooks import Denied
from aliquot_lab.versions import Version

WHOLE_AND_FRACTION = "cannot have both GPU fraction request and whole GPU resource request/limit"
WHOLE_AND_MEMORY = "cannot request both GPU and GPU memory"


def check_request(pod: Json, version: Version, *, is_update: bool) -> None:
    annotations, late = annotations_of(pod), version >= names.V18
    fractional = fractions.is_fractional(pod, version)
    has_fraction, has_memory = names.FRACTION in annotations, names.MEMORY in annotations
    whole = any(dig(spec, "resources", "limits", quantity.GPU) for spec in containers_of(pod))
    if not late and not fractional and annotations.get("mps") == "true":
        raise Denied("MPS is only supported with GPU fraction request")
    if whole and fractional:
        raise Denied(WHOLE_AND_FRACTION if late or has_fraction else WHOLE_AND_MEMORY)
    if has_fraction and has_memory:
        raise Denied("cannot request both gpu-fraction and GPU memory" if late else WHOLE_AND_MEMORY)
    if names.DEVICE_COUNT in annotations and not fractional:
        raise Denied(
            "cannot request multiple fractional devices without specifying fraction portion or gpu-memory"
        )
    if has_memory and not _is_positive_integer(annotations[names.MEMORY]):
        raise Denied("gpu-memory annotation value must be a positive integer greater than 0")
    if has_fraction:
        _check_fraction(annotations[names.FRACTION], late)
    if not _is_positive_integer(annotations.get(names.DEVICE_COUNT, "1")):
        raise Denied("fraction count annotation value must be a positive integer greater than 0")
    if version >= names.V19:
        _check_short_limits(annotations)
    if late:
        _check_container_keys(pod)
        _check_memory_keys(pod, version, is_update)
        _check_portion_limits(pod, fractions.container_name(pod, version))


def hide_gpus_unless_requested(spec: Json) -> None:
    """Set NVIDIA_VISIBLE_DEVICES=void in a container that requests no GPU and no MIG device."""
    requests = dig(spec, "resources", "requests", default={})
    if not any(re.fullmatch(r"nvidia\.com/(gpu|mig-.+)", key) and requests[key] != "0" for key in requests):
        # Like KAI, this sets only the first entry's value, and leaves its valueFrom and any later entry.
        if first := next(iter(_visible_devices(spec)), None):
            first["value"] = "void"
        else:
            put_named(spec, "env", {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})


def check_visible_devices(containers: list[Json]) -> None:
    """Refuse a pod if one of these containers names a device."""
    for spec in containers:
        subject = f"container {spec['name']} has an environment variable NVIDIA_VISIBLE_DEVICES defined with"
        for variable in _visible_devices(spec):
            if (value := variable.get("value", "")) not in ("", "void", "none"):
                raise Denied(
                    f"{subject} a value of {value}. This is forbidden due to conflicts with Nvidia's device "
                    "plugin. The only values that are allowed are 'void' or 'none'"
                )
            if not value and "valueFrom" in variable:
                raise Denied(
                    f"{subject} a valueFrom reference. This is forbidden due to possible conflicts with "
                    "Nvidia's device plugin"
                )


def _visible_devices(spec: Json) -> list[Json]:
    return [each for each in spec.get("env", []) if each["name"] == "NVIDIA_VISIBLE_DEVICES"]


def check_devices_untouched(pod: Json, old: Json | None, binder: str) -> None:
    def devices(version: Json) -> dict[tuple[str, str], str]:
        return {
            key: value for key, value in fractions.container_keys(version).items() if key[1] == names.DEVICES
        }

    if devices(pod) != (devices(old) if old else {}):
        raise Denied(f"the {names.DEVICES} annotation may only be modified by {binder}")


def _is_positive_integer(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,19}", text)) and int(text) > 0


def _number(text: str) -> float | None:
    """Parse a float as Go does, which unlike Python allows no spaces or underscores."""
    try:
        return float(text) if re.fullmatch(r"[-+.0-9a-zA-Z]+", text) else None
    except ValueError:
        return None


def _check_fraction(text: str, late: bool) -> None:
    value = _number(text)
    if value is not None and math.isnan(value) and not late:
        raise Denied("gpu-fraction annotation value must be a float written with a decimal point")
    if value is None or not 0 < value < 1:
        raise Denied("gpu-fraction annotation value must be a positive number smaller than 1.0")


def _check_container_keys(pod: Json) -> None:
    annotations, keys = annotations_of(pod), fractions.container_keys(pod)
    known = {fractions.nv_key(*key) for key in keys}
    for key in annotations:
        if key.startswith(names.NV_PREFIX) and key not in known:
            raise Denied(f"invalid NvFractions annotation key {key}")
    containers = {container for container, _ in keys}
    if len(containers) > 1:
        raise Denied("KAI doesn't support multiple containers with a fractional GPU request")
    for (container, suffix), value in keys.items():
        if annotations.get(names.CONTAINER_NAME, container) != container:
            raise Denied(f"{names.CONTAINER_NAME} annotation does not match container name {container}")
        if not named(containers_of(pod), container):
            raise Denied(f"container {container} not found in pod spec")
        if suffix == names.COMPUTE_MODE and value not in (names.TIME_SLICING, names.SM_SHARING):
            raise Denied(f"invalid NvFractions compute mode {value!r}")


def _check_memory_keys(pod: Json, version: Version, is_update: bool) -> None:
    annotations, sizes = annotations_of(pod), {}
    for (container, suffix), value in fractions.container_keys(pod).items():
        if suffix in (names.REQUEST, names.LIMIT):
            try:
                sizes[suffix] = quantity.parse(value)
            except ValueError:
                sizes[suffix] = quantity.parse("0")
            if sizes[suffix] <= 0:
                key = fractions.nv_key(container, suffix)
                raise Denied(f"{key} must be a valid Kubernetes memory quantity greater than 0")
    request, limit = sizes.get(names.REQUEST), sizes.get(names.LIMIT)
    if request and limit and request > limit:
        raise Denied("GPU memory request is greater than limit")
    # The binder turns a portion limit into a limit, and its write comes through here.
    from_portion = is_update and any(key.endswith(names.PORTION_LIMIT) for key in annotations)
    from_short = version >= names.V19 and names.MEMORY_LIMIT in annotations
    if limit and not (from_portion or from_short) and {names.FRACTION, names.MEMORY} & annotations.keys():
        raise Denied(f"cannot combine {names.LIMIT} with gpu-fraction or gpu-memory")
    if request and names.MEMORY in annotations and request != int(annotations[names.MEMORY]) * quantity.MIB:
        raise Denied(f"{names.REQUEST} does not match gpu-memory")


def _check_portion_limits(pod: Json, container: str) -> None:
    annotations = annotations_of(pod)
    for key, text in annotations.items():
        if not (key.startswith(names.KAI_PREFIX) and key.endswith(names.PORTION_LIMIT)):
            continue
        if names.FRACTION not in annotations:
            raise Denied(f"{key} can only be used together with gpu-fraction")
        if key != f"{names.KAI_PREFIX}{container}.{names.PORTION_LIMIT}":
            raise Denied(f"{key} does not match the fraction's container, {container}")
        if not float(annotations[names.FRACTION]) < (_number(text) or 0) < 1:
            raise Denied(f"{key} must be greater than gpu-fraction and smaller than 1.0")
        if len(text.partition(".")[2]) > 5:
            raise Denied(f"{key} may have at most 5 digits after the decimal point")


def _check_short_limits(annotations: dict[str, str]) -> None:
    for key, request in ((names.FRACTION_LIMIT, names.FRACTION), (names.MEMORY_LIMIT, names.MEMORY)):
        if key in annotations and request not in annotations:
            raise Denied(f"{key} annotation can only be used together with the {request} annotation")
    if (text := annotations.get(key := names.FRACTION_LIMIT)) is not None:
        if len(text.partition(".")[2]) > 5:
            raise Denied(f"{key} annotation value must have at most 5 digits after the decimal point")
        if not 0 < (limit := _number(text) or 0) < 1:
            raise Denied(f"{key} annotation value must be a positive number smaller than 1.0")
        if limit <= float(annotations[names.FRACTION]):
            raise Denied(f"{key} annotation value ({text}) must be greater than gpu-fraction")
    if (text := annotations.get(key := names.MEMORY_LIMIT)) is not None:
        try:
            size = quantity.parse(text)
        except ValueError:
            size = quantity.parse("0")
        if size <= 0 or _number(text) is not None:
            raise Denied(f"{key} annotation value must be a positive Kubernetes memory quantity with a unit")
        if size < int(annotations[names.MEMORY]) * quantity.MIB:
            raise Denied(f"{key} annotation value ({text}) must not be smaller than gpu-memory")
