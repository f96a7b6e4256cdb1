"""Judges the container that gets a pod's share: whether it has the limit that its enforcer needs, at the right size."""

import math
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from aliquot.cluster.caps import access
from aliquot.cluster.caps.judgement import CapCause, CapFault
from aliquot.cluster.caps.variables import DEVICE_LIMIT, ConfigMaps, Variable, resolve
from aliquot.cluster.gpu_requests import container_name, read_gpu_request
from aliquot.cluster.pods import every_container
from aliquot.upstream.device_access import (
    DRIVER_LIBRARY,
    HAMI_ACCOUNTS_FILE,
    HAMI_LIBRARY_FILE,
    HAMI_OVERRIDE_FILE,
    HAMI_REDIRECT,
    LOADER_PRELOAD,
    PRELOAD_SUB_PATH,
)
from aliquot.upstream.pod_keys import CDI_KIND, HAMI_LIMIT, PRELOAD_FILE
from aliquot.util.trees import Tree, dig

ROUNDING = 0.01
"""KAI rounds a pod's portion of a card to two decimals."""
NO_SUCH_CONTAINER = CapFault(
    CapCause.INVALID_REQUEST, "asks for memory for a container that it does not have"
)


@dataclass
class LimitReading:
    """What one enforcer's settings in a pod show."""

    request_mib: int | None = None
    limit_mib: int | None = None
    faults: list[CapFault] = field(default_factory=list)
    warnings: list[CapFault] = field(default_factory=list)
    unread: str | None = None


def container_of(pod: Tree) -> Tree | None:
    """Return the container that gets the pod's fraction, or None if the pod names one that it does not have."""
    name = container_name(pod)
    return next((each for each in every_container(pod) if each["name"] == name), None)


def keyed_mib(pod: Tree, suffix: str) -> int | None:
    """Return the container's own `request` or `limit` as fractiond reads it: rounded up, and at least 1 MiB."""
    request = read_gpu_request(pod)
    mib = {"request": request.container_request_mib, "limit": request.limit_mib}.get(suffix)
    return math.ceil(mib) if mib and mib >= 1 else None


def hami_mib(text: str | None) -> int | None:
    """Return the limit that HAMi's library reads from its variable. It takes 0, or anything unreadable, for none."""
    written = (text or "").lower()
    per_unit = {"k": Fraction(1, 1024), "m": Fraction(1), "g": Fraction(1024)}.get(written[-1:])
    number = written[:-1] if per_unit else written
    if not (number.isascii() and number.isdecimal() and len(number) < 20):
        return None
    return int(int(number) * (per_unit or Fraction(1, 2**20))) or None


def wrong_size(cap_mib: int, pod: Tree, card_mib: int | None, by: str = "") -> CapFault | None:
    """Return how a cap differs from the pod's request, or None if only by rounding. `by` says what set the cap."""
    request = read_gpu_request(pod)
    given = f"was given {cap_mib:,} MiB{by}"
    if request.faults:
        text = f"{given} for a request that is not valid: {request.faults[0]}"
        return CapFault(CapCause.INVALID_REQUEST, text, request.container)
    booked = request.booked_mib(card_mib) if card_mib else None
    if not (card_mib and booked and abs(cap_mib - booked) > card_mib * ROUNDING * 1.05):
        return None
    cause = CapCause.LIMIT_TOO_HIGH if cap_mib > booked else CapCause.LIMIT_TOO_LOW
    return CapFault(cause, f"{given}, but asked for {booked:,} MiB", request.container)


def read_nv_fractions(pod: Tree, container: Tree, card_mib: int | None, is_bound: bool) -> LimitReading:
    """Judge the annotations from which fractiond sets the limit. KAI writes most of them when it binds the pod."""
    name, request = container["name"], read_gpu_request(pod)
    request_mib = keyed_mib(pod, "request") or keyed_mib(pod, "limit")
    reading = LimitReading(request_mib, keyed_mib(pod, "limit") or request_mib)
    devices = access.fractiond_devices(pod, container)
    names = (devices.devices or ()) if devices else ()
    if not all(device.startswith(f"{CDI_KIND}=") for device in names):
        text = f"got its GPU as {','.join(names)}, not as a CDI device, so the hook that sets the limit did not run"
        reading.faults.append(CapFault(CapCause.NOT_CDI, text, name))
    elif request_mib is None and (is_bound or request.mib):
        text = (
            "has no memory request that fractiond can use: it is under 1 MiB, or KAI bound it in another mode"
        )
        reading.faults.append(CapFault(CapCause.NO_LIMIT, text, name))
    elif not (is_bound and request_mib):
        pass
    elif not names:
        text = "was not bound under NvFractions: it has no gpus.devices annotation"
        reading.faults.append(CapFault(CapCause.NO_LIMIT, text, name))
    elif fault := wrong_size(request_mib, pod, card_mib):
        reading.faults.append(fault)
    if card_mib and request_mib and request_mib < card_mib <= (reading.limit_mib or 0):
        text = f"may burst from {request_mib:,} MiB to the whole card, until a neighbour needs the memory"
        reading.warnings.append(CapFault(CapCause.BURSTS_TO_CARD, text, name))
    return reading


def read_hami_core(
    pod: Tree, container: Tree, card_mib: int | None, is_bound: bool, config_maps: ConfigMaps
) -> LimitReading:
    """Judge the library's mounts and its variables. KAI creates the limit's ConfigMap when it binds the pod."""
    name, variables = container["name"], resolve(pod, container, config_maps)
    reading = LimitReading(faults=list(_library_faults(pod, container)))
    limit = (variables if is_bound else resolve(pod, container, {})).get(HAMI_LIMIT, Variable(None))
    source = dig(pod, "metadata.namespace", ""), limit.config_map or ""
    if limit.config_map and limit.value is None and (source not in config_maps or not is_bound):
        reading.unread = f"the ConfigMap {'/'.join(source)}" if is_bound else None
    elif (common_mib := hami_mib(limit.value)) is None:
        why = "KAI bound it in another mode, or to a node with no memory label"
        text = f"has no usable {HAMI_LIMIT}: {why if is_bound else 'the webhook of KAI did not add it'}"
        reading.faults.append(CapFault(CapCause.NO_LIMIT, text, name))
    else:
        reading.request_mib = reading.limit_mib = common_mib
        if fault := wrong_size(common_mib, pod, card_mib):
            reading.faults.append(fault)
    reading.faults += _device_limit_faults(pod, name, variables, card_mib)
    _judge_bypasses(container, variables, reading)
    return reading


def _library_faults(pod: Tree, container: Tree) -> Iterator[CapFault]:
    """Yield what keeps the loader from finding the node's copy of HAMi-core, or has it find something else."""
    name = container["name"]
    mounts = {posixpath.normpath(each["mountPath"]): each for each in container.get("volumeMounts") or ()}
    if PRELOAD_FILE not in mounts:
        text = "has no HAMi library: it opted out, or the isolator's webhook did not handle it"
        yield CapFault(CapCause.NO_LIBRARY, text, name)
        return
    preload = mounts[PRELOAD_FILE]
    volume = next(
        (each for each in dig(pod, "spec.volumes", []) if each["name"] == preload.get("name")), None
    )
    if volume is None:
        return
    # The webhook keeps a volume that already has its name, whatever that volume holds.
    folder = posixpath.normpath(dig(volume, "hostPath.path", ""))
    whole = mounts.get(folder, {})
    is_nodes_folder = whole.get("name") == volume["name"] and not whole.get("subPath")
    if not (is_nodes_folder and preload.get("subPath") == PRELOAD_SUB_PATH):
        text = f"takes {PRELOAD_FILE} from the volume {volume['name']}, which is not the node's HAMi folder"
        yield CapFault(CapCause.LIBRARY_BYPASSED, text, name)
    elif (library := f"{folder}/{HAMI_LIBRARY_FILE}") in mounts:
        yield CapFault(CapCause.LIBRARY_BYPASSED, f"mounts a file of its own over {library}", name)


def _device_limit_faults(
    pod: Tree, name: str, variables: Mapping[str, Variable], card_mib: int | None
) -> Iterator[CapFault]:
    """Yield the variables that give the container a higher limit on one GPU than KAI's."""
    for key, (value, _) in variables.items():
        # HAMi-core reads as much of a number as there is, and passes over a value that comes to 0.
        if not DEVICE_LIMIT.fullmatch(key) or not (value is None or re.search("[1-9]", value)):
            continue
        if not ((mib := hami_mib(value)) and card_mib):
            text = f"sets {key}, which HAMi-core prefers to the limit that KAI gives"
            yield CapFault(CapCause.LIMIT_TOO_HIGH, text, name)
        elif (
            fault := wrong_size(mib, pod, card_mib, f" by {key}")
        ) and fault.cause is CapCause.LIMIT_TOO_HIGH:
            yield fault


def _judge_bypasses(container: Tree, variables: Mapping[str, Variable], reading: LimitReading) -> None:
    """Add to the reading the container's settings that take its calls, or its accounts, away from HAMi-core."""

    def add(found: list[CapFault], text: str) -> None:
        found.append(CapFault(CapCause.LIBRARY_BYPASSED, text, container["name"]))

    values = {key: variable.value or "" for key, variable in variables.items()}
    if DRIVER_LIBRARY in (redirect := values.get(HAMI_REDIRECT, "")):
        add(
            reading.faults,
            f"points {HAMI_REDIRECT} at the driver, so HAMi-core hands out the driver's own functions",
        )
    elif redirect and posixpath.basename(redirect) != HAMI_LIBRARY_FILE:
        add(reading.warnings, f"sets {HAMI_REDIRECT}, so HAMi-core takes its hooks from another library")
    if DRIVER_LIBRARY in values.get(LOADER_PRELOAD, "").partition(HAMI_LIBRARY_FILE)[0]:
        add(
            reading.warnings,
            f"has the driver in {LOADER_PRELOAD}, so a program that is linked to it bypasses HAMi-core",
        )
    if HAMI_ACCOUNTS_FILE in values:
        add(
            reading.warnings,
            f"sets {HAMI_ACCOUNTS_FILE}; if that file already exists, the limit stored in it holds",
        )
    if any(each["mountPath"] == HAMI_OVERRIDE_FILE for each in container.get("volumeMounts") or ()):
        add(reading.warnings, f"mounts {HAMI_OVERRIDE_FILE}, from which HAMi-core takes variables")
