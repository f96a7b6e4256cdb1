"""The pod does not ask for what its author meant. Most such pods run, with no GPU or no limit."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher, get_close_matches

from aliquot.cluster import pods
from aliquot.upstream.object_names import DEFAULT_SCHEDULER
from aliquot.upstream.pod_keys import (
    COMPUTE_MODE_SUFFIX,
    CONTAINER_NAME_ANNOTATION,
    DEVICES_SUFFIX,
    KAI_CONTAINER_PREFIX,
    LIMIT_SUFFIX,
    NV_FRACTIONS_PREFIX,
    PORTION_LIMIT_SUFFIX,
    RECEIVED_TYPE_ANNOTATION,
)
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.why.findings import UNPLACED, Finding, Stage, rule
from aliquot.why.pod_context import PodContext
from aliquot.why.request import CONTAINER_KEY, DEVICES, FRACTION, MEMORY, Request, in_mib

SMALLEST_USEFUL_MIB = 100
"""CUDA's own context takes more."""

# Source: kai-scheduler/KAI-Scheduler@3d6d6a54 pkg/admission/webhook/v1alpha2/nvfractions/mutation.go
_SHORTHANDS = (f"{FRACTION}.limit", f"{MEMORY}.limit")

_OTHER_KEYS = re.compile(
    rf"({re.escape(NV_FRACTIONS_PREFIX)}|{re.escape(KAI_CONTAINER_PREFIX)})[a-z0-9-]+\."
    rf"({'|'.join(map(re.escape, (COMPUTE_MODE_SUFFIX, DEVICES_SUFFIX, PORTION_LIMIT_SUFFIX)))})"
)
_SEEMS_PER_CONTAINER = re.compile(r"containers?\W.*gpu.?mem\w*\W(req|lim)", re.IGNORECASE)
_NUMBER = re.compile(r"\s*[0-9.,]+\s*(%|[A-Za-z]{0,3})\s*")


@rule("wrong-scheduler", final=True)
def wrong_scheduler(case: PodContext) -> Finding | None:
    kai = case.stack.scheduler_name
    is_near = "kai" in case.scheduler.lower() or SequenceMatcher(None, case.scheduler, kai).ratio() > 0.85
    if case.is_for_kai or not (case.request.keys or (is_near and case.stage in UNPLACED and not case.said)):
        return None
    if case.scheduler != DEFAULT_SCHEDULER:
        case.attempt(lambda: case.stack.config, None)  # KAI can be given another name
    ignored = f", which ignores {' and '.join(case.request.keys)}" if case.request.keys else ""
    return Finding(
        f"The pod names the scheduler {case.scheduler}{ignored}. KAI handles only pods that name {kai}.",
        [f"It really asks for {Request(case.request.resources)}."],
        f"Set spec.schedulerName to {kai}, and create the pod again.",
    )


@rule("request-invalid", final=True)
def invalid(case: PodContext) -> Finding | None:
    if not case.request.faults:
        return None
    return Finding(
        f"KAI cannot use the pod's request: {'; '.join(case.request.faults)}.",
        fix=f'Ask in one way: {FRACTION}: "0.5", {MEMORY}: "4096", or a limit of nvidia.com/gpu.',
    )


@rule("request-misplaced")
def misplaced(case: PodContext) -> Finding | None:
    if case.request.wants_gpu:
        return None
    places = [("the pod's labels", objects.labels(case.pod))]
    for owner in reversed(case.owners):
        where = f"the metadata of {owner['kind']} {objects.name(owner)}"
        places.append((where, objects.labels(owner) | objects.annotations(owner)))
    for where, written in places:
        if keys := [key for key in written if key in (FRACTION, MEMORY) or CONTAINER_KEY.fullmatch(key)]:
            home = "spec.template.metadata.annotations" if case.owners else "metadata.annotations"
            return Finding(
                f"{keys[0]} is in {where}, where KAI does not look, so the pod asks for no GPU.",
                [f"{key}: {written[key]}" for key in keys],
                f"Move it to {home}.",
            )
    return None


@rule("request-misspelt")
def misspelt(case: PodContext) -> Finding | None:
    if not (misses := dict(_near_misses(case.pod, case.request))):
        return None
    return Finding(
        f"KAI does not know the annotation {', '.join(misses)}, so the pod really asks for {case.request}.",
        [f"{key}: {objects.annotations(case.pod)[key]}" for key in misses],
        " ".join(f"Rename {key} to {meant}." for key, meant in misses.items()),
    )


@rule("request-unit")
def wrong_unit(case: PodContext) -> Finding | None:
    request = case.request
    if not (request.is_by_memory and request.mib and request.mib < SMALLEST_USEFUL_MIB):
        return None
    unit = f"{MEMORY} is in MiB: 4 GiB is 4096" if MEMORY in request.keys else "Write the unit, as in 4096Mi"
    return Finding(
        f"The pod asks for {in_mib(request.mib)} of GPU memory, which is too little for CUDA to start.",
        [f"{key}: {value}" for key, value in request.keys.items()],
        f"{unit}.",
    )


@rule("request-unsupported")
def unsupported(case: PodContext) -> Finding | None:
    version = case.stack.version
    for key in objects.annotations(case.pod):
        floor = "v0.19" if key in _SHORTHANDS else "v0.18" if CONTAINER_KEY.fullmatch(key) else None
        if floor and versions.below(version, floor):
            return Finding(
                f"KAI {version} ignores the annotation {key}, which came with {floor}.",
                fix=f"Ask with {FRACTION} or {MEMORY} alone, or upgrade KAI.",
            )
    return None


@rule("request-ignored", Stage.PLACED, last_resort=True)
def ignored(case: PodContext) -> Finding | None:
    """A bare absence of KAI's marks could be an edited file, so this goes by what KAI wrote in their place."""
    received = objects.annotations(case.pod).get(RECEIVED_TYPE_ANNOTATION)
    is_pinned = case.group_name is None and received is None and dig(case.pod, "metadata.uid")
    if (
        not case.request.is_fraction
        or pods.groups_of(case.pod)
        or not case.node_name
        # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/common/constants.go
        or not (received == "Regular" or is_pinned)
    ):
        return None
    how = "bound it as a pod with no fraction" if received else "did not bind it"
    return Finding(
        f"The pod asks for {case.request}, but KAI {how}, so no GPU is booked for it.",
        ["It has no runai-gpu-group label."],
        "Create the pod again without spec.nodeName, with the annotation there from the start. "
        "The keys under nvidia.com/container. need KAI v0.18.",
    )


def _near_misses(pod: Tree, request: Request) -> Iterator[tuple[str, str]]:
    """Annotations that KAI does not read, each with the key that it resembles."""
    if request.gpu_resources:
        return
    container = next((each["name"] for each in objects.containers(pod)), "NAME")
    limit_key = f"{NV_FRACTIONS_PREFIX}{container}.{LIMIT_SUFFIX}"
    meanings = {_bare(key): key for key in (FRACTION, MEMORY, DEVICES, CONTAINER_NAME_ANNOTATION)}
    meanings |= {"gpumem": MEMORY, "gpufrac": FRACTION, **{_bare(key): limit_key for key in _SHORTHANDS}}
    for key, value in objects.annotations(pod).items():
        if key in (*request.keys, CONTAINER_NAME_ANNOTATION, *_SHORTHANDS) or _OTHER_KEYS.fullmatch(key):
            continue
        if match := _SEEMS_PER_CONTAINER.search(key):
            yield key, limit_key if match[1].lower() == "lim" else limit_key.removesuffix("limit") + "request"
        elif near := get_close_matches(_bare(key), meanings, n=1, cutoff=0.85):
            meant = meanings[near[0]]
            is_answered = request.is_fraction and meant in (FRACTION, MEMORY)
            if not is_answered and (meant == CONTAINER_NAME_ANNOTATION or _NUMBER.fullmatch(value)):
                yield key, meant


def _bare(key: str) -> str:
    return re.sub(r"[^a-z]", "", key.rpartition("/")[2].lower())
