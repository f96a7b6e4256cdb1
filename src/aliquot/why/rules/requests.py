"""These rules find a pod that does not request what its author meant. Most such pods run, with no GPU or no limit."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher, get_close_matches

from aliquot.cluster import pods
from aliquot.cluster.gpu_requests import is_size_key, read_short_limit
from aliquot.model.finding import Finding
from aliquot.model.gpu_request import GpuRequest, in_mib
from aliquot.model.modes import Mode
from aliquot.upstream import thresholds
from aliquot.upstream.object_names import DEFAULT_SCHEDULER
from aliquot.upstream.pod_keys import (
    COMPUTE_MODE_SUFFIX,
    CONTAINER_MEMORY_KEY,
    CONTAINER_NAME_ANNOTATION,
    DEVICE_COUNT_ANNOTATION,
    DEVICES_SUFFIX,
    FRACTION_ANNOTATION,
    KAI_CONTAINER_PREFIX,
    LIMIT_SHORTHANDS,
    LIMIT_SUFFIX,
    MEMORY_ANNOTATION,
    NV_FRACTIONS_PREFIX,
    PORTION_LIMIT_SUFFIX,
    RECEIVED_NO_FRACTION,
    RECEIVED_TYPE_ANNOTATION,
)
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.why.findings import UNPLACED, Stage, rule
from aliquot.why.pod_context import PodContext

SMALLEST_USEFUL_MIB = 100
"""CUDA's own context takes more."""

_OTHER_KEYS = re.compile(
    rf"({re.escape(NV_FRACTIONS_PREFIX)}|{re.escape(KAI_CONTAINER_PREFIX)})[a-z0-9-]+\."
    rf"({'|'.join(map(re.escape, (COMPUTE_MODE_SUFFIX, DEVICES_SUFFIX, PORTION_LIMIT_SUFFIX)))})"
)
_SEEMS_PER_CONTAINER = re.compile(r"containers?\W.*gpu.?mem\w*\W(req|lim)", re.IGNORECASE)
_NUMBER = re.compile(r"\s*[0-9.,]+\s*(%|[A-Za-z]{0,3})\s*")


@rule("wrong-scheduler", final=True)
def wrong_scheduler(context: PodContext) -> Finding | None:
    kai, named, keys = context.kai.scheduler_name, context.scheduler, context.request.annotations
    is_near = "kai" in named.lower() or SequenceMatcher(None, named, kai).ratio() > 0.85
    is_misspelt = is_near and context.stage in UNPLACED and not context.scheduler_message
    if context.is_for_kai or not (keys or is_misspelt):
        return None
    if named != DEFAULT_SCHEDULER:
        context.attempt(lambda: context.installed.kai_config, None)  # KAI can be given another name
    ignored = f", which ignores {' and '.join(keys)}" if keys else ""
    return Finding(
        f"The pod names the scheduler {named}{ignored}. KAI handles only pods that name {kai}.",
        f"Set spec.schedulerName to {kai}, and create the pod again.",
        details=(f"It really asks for {GpuRequest(context.request.devices)}.",),
    )


@rule("request-invalid", final=True)
def invalid(context: PodContext) -> Finding | None:
    faults, limit = [*context.request.faults], read_short_limit(context.pod)
    if limit and limit.fault and not context.node_name:
        faults += (
            [] if versions.below(context.stack.version, thresholds.KAI_LIMIT_SHORTHANDS) else [limit.fault]
        )
    if not faults:
        return None
    return Finding(
        f"KAI cannot use the pod's request: {'; '.join(faults)}.",
        'Ask in one way: gpu-fraction: "0.5", gpu-memory: "4096", or a limit of nvidia.com/gpu.',
    )


@rule("request-misplaced")
def misplaced(context: PodContext) -> Finding | None:
    if context.request.wants_gpu:
        return None
    places = [("the pod's labels", objects.labels(context.pod))]
    for owner in reversed(context.owners):
        where = f"the metadata of {owner['kind']} {objects.name(owner)}"
        places.append((where, objects.labels(owner) | objects.annotations(owner)))
    for where, written in places:
        if keys := [key for key in written if is_size_key(key)]:
            home = "spec.template.metadata.annotations" if context.owners else "metadata.annotations"
            if any(owner["kind"] == "CronJob" for owner in context.owners):
                home = f"spec.jobTemplate.{home}"
            return Finding(
                f"{keys[0]} is in {where}, where KAI does not look, so the pod asks for no GPU.",
                f"Move it to {home}.",
                details=tuple(f"{key}: {written[key]}" for key in keys),
            )
    return None


@rule("request-misspelt")
def misspelt(context: PodContext) -> Finding | None:
    if not (misses := dict(_near_misses(context.pod, context.request))):
        return None
    return Finding(
        f"KAI does not know the annotation {', '.join(misses)}, so the pod really asks for {context.request}.",
        " ".join(f"Rename {key} to {meant}." for key, meant in misses.items()),
        details=tuple(f"{key}: {objects.annotations(context.pod)[key]}" for key in misses),
    )


@rule("request-unit")
def wrong_unit(context: PodContext) -> Finding | None:
    request = context.request
    if not (request.is_by_memory and request.mib and request.mib < SMALLEST_USEFUL_MIB):
        return None
    has_fixed_unit = MEMORY_ANNOTATION in request.annotations
    return Finding(
        f"The pod asks for {in_mib(request.mib)} of GPU memory, which is too little for CUDA to start.",
        "gpu-memory is in MiB: 4 GiB is 4096." if has_fixed_unit else "Write the unit, as in 4096Mi.",
        details=tuple(f"{key}: {value}" for key, value in request.annotations.items()),
    )


@rule("request-unsupported")
def unsupported(context: PodContext) -> Finding | None:
    version = context.stack.version
    for key in objects.annotations(context.pod):
        floor = thresholds.KAI_LIMIT_SHORTHANDS if key in LIMIT_SHORTHANDS else thresholds.KAI_CONTAINER_KEYS
        is_recent = key in LIMIT_SHORTHANDS or CONTAINER_MEMORY_KEY.fullmatch(key)
        if is_recent and versions.below(version, floor):
            return Finding(
                f"KAI {version} ignores the annotation {key}, which came with {floor}.",
                "Ask with gpu-fraction or gpu-memory alone, or upgrade KAI.",
            )
        if key in LIMIT_SHORTHANDS and context.stack.mode not in (None, Mode.NV_FRACTIONS):
            return Finding(
                f"The annotation {key} sets a limit only under NvFractions, and the mode is {context.stack.mode}.",
                "Remove it, and request as much as the pod needs at its peak.",
            )
    return None


@rule("request-ignored", Stage.PLACED, last_resort=True)
def ignored(context: PodContext) -> Finding | None:
    """Find a placed pod for which KAI booked no fraction."""
    # A file may have been edited, so the mere absence of KAI's label is not enough.
    received = objects.annotations(context.pod).get(RECEIVED_TYPE_ANNOTATION)
    is_pinned = context.group_name is None and received is None and dig(context.pod, "metadata.uid")
    if (
        not context.request.is_fraction
        or pods.groups_of(context.pod)
        or not context.node_name
        or not (received == RECEIVED_NO_FRACTION or is_pinned)
    ):
        return None
    how = "bound it as a pod with no fraction" if received else "did not bind it"
    return Finding(
        f"The pod asks for {context.request}, but KAI {how}, so no GPU is booked for it.",
        "Create the pod again without spec.nodeName, with the annotation there from the start. "
        f"The keys under {NV_FRACTIONS_PREFIX} need KAI {thresholds.KAI_CONTAINER_KEYS}.",
        details=("It has no runai-gpu-group label.",),
    )


def _near_misses(pod: Tree, request: GpuRequest) -> Iterator[tuple[str, str]]:
    """Yield the annotations that KAI does not read, each with the key that it resembles."""
    if request.has_gpu_devices:
        return
    container = next((each["name"] for each in objects.containers(pod)), "NAME")
    limit_key = f"{NV_FRACTIONS_PREFIX}{container}.{LIMIT_SUFFIX}"
    keys = (FRACTION_ANNOTATION, MEMORY_ANNOTATION, DEVICE_COUNT_ANNOTATION, CONTAINER_NAME_ANNOTATION)
    meanings = {_bare(key): key for key in keys} | {
        "gpumem": MEMORY_ANNOTATION,
        "gpufrac": FRACTION_ANNOTATION,
    }
    meanings |= {_bare(key): limit_key for key in LIMIT_SHORTHANDS}
    known = {*request.annotations, CONTAINER_NAME_ANNOTATION, *LIMIT_SHORTHANDS}
    for key, value in objects.annotations(pod).items():
        if key in known or _OTHER_KEYS.fullmatch(key):
            continue
        if match := _SEEMS_PER_CONTAINER.search(key):
            yield key, limit_key if match[1].lower() == "lim" else limit_key.removesuffix("limit") + "request"
        elif near := get_close_matches(_bare(key), meanings, n=1, cutoff=0.85):
            meant = meanings[near[0]]
            is_answered = request.is_fraction and meant in (FRACTION_ANNOTATION, MEMORY_ANNOTATION)
            if not is_answered and (meant == CONTAINER_NAME_ANNOTATION or _NUMBER.fullmatch(value)):
                yield key, meant


def _bare(key: str) -> str:
    return re.sub(r"[^a-z]", "", key.rpartition("/")[2].lower())
