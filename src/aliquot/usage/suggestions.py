"""Suggests a size for each workload from its peak over a window. It reads nothing."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum

from aliquot.upstream import pod_keys
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.usage.bookings import BookingKind, PodBooking, WorkloadName
from aliquot.usage.window import PodHistory, SeriesKey, WindowFigures
from aliquot.util.trees import Tree

LEAST_SAMPLES = 10
"""One pod must have this many. Ten replicas that were scraped once each are still one moment."""
LEAST_HEADROOM_MIB, STEP_MIB = 512, 256
NEAR_LIMIT = 0.95
"""A peak above this part of the limit may be the limit's doing, and not all that the workload wanted."""
WORTH_SHRINKING = 0.9
"""A size above this part of the present one is not worth a restart."""

_RANDOM = f"[{pod_keys.GENERATED_NAME_LETTERS}]"
_POD_NAMES = (
    ("Deployment", re.compile(rf"(.+)-{_RANDOM}{{6,10}}-{_RANDOM}{{5}}")),
    ("StatefulSet", re.compile(r"(.+)-[0-9]+")),
    ("CronJob", re.compile(rf"(.+)-[0-9]{{8}}(?:-[0-9]+)?-{_RANDOM}{{5}}")),
    ("Job", re.compile(rf"(.+)-{_RANDOM}{{5}}")),
    ("Job", re.compile(rf"(.+)-[0-9]+-{_RANDOM}{{5}}")),  # An indexed one.
)
"""How each kind of workload names its pods. This finds the pods that have gone, of which only the name is left."""


class Advice(StrEnum):
    """What to do about a workload's size. Scripts depend on these values."""

    SHRINK = "shrink"
    GROW = "grow"
    KEEP = "keep"
    IDLE = "idle"
    """It held nothing in the whole window, which says nothing of what it needs when it works."""
    FAILING = "failing"
    """It would shrink, but it crashed within the window. A refused allocation is in no peak."""
    TOO_NEW = "too_new"
    UNMEASURED = "unmeasured"


def suggest(
    pods: Sequence[tuple[PodBooking, int]], measured: set[str], figures: WindowFigures, headroom: int
) -> Iterator[tuple[Tree, list[PodBooking]]]:
    """Yield the row of each workload that has fractions or single whole cards, with its pods.

    `pods` has each pod with the size of its cards, and `measured` the UIDs of those that lack no figure
    which they should have by now.
    """
    members = defaultdict(list)
    for pod, card_mib in pods:
        if pod.kind is BookingKind.FRACTION or (pod.kind is BookingKind.WHOLE and pod.devices == 1):
            members[pod.workload].append((pod, card_mib))
    owners = {pod.full_name: name for name, group in members.items() for pod, _ in group}
    histories = defaultdict(list)
    for key, history in (*figures.of_fractions.items(), *figures.of_holders.items()):
        for name in _workloads_of(key, owners):
            if name in members:
                histories[name].append(history)
    for name, group in sorted(members.items()):
        own = [pod for pod, _ in group]
        is_measured = all(pod.uid in measured for pod in own if pod.is_running)
        has_failed = any(pod.failed_at and pod.failed_at > figures.start for pod in own)
        yield (
            _row(name, group, histories[name], headroom, is_measured=is_measured, has_failed=has_failed),
            own,
        )


def _workloads_of(key: SeriesKey, owners: Mapping[str, WorkloadName]) -> list[WorkloadName]:
    if owner := owners.get(key.pod):
        return [owner]
    namespace, _, pod = key.pod.partition("/")
    matches = ((kind, pattern.fullmatch(pod)) for kind, pattern in _POD_NAMES)
    return [WorkloadName(namespace, kind, match[1]) for kind, match in matches if match]


def _row(
    name: WorkloadName,
    group: list[tuple[PodBooking, int]],
    histories: list[PodHistory],
    headroom: int,
    *,
    is_measured: bool,
    has_failed: bool,
) -> Tree:
    pods = [pod for pod, _ in group]
    largest, card_mib = max(group, key=lambda each: (each[0].share_mib, each[1]))
    peak = max((each.peak_mib for each in histories), default=None)
    samples = max((each.samples for each in histories), default=0)
    size = None
    if peak is None or not is_measured:
        advice = Advice.UNMEASURED
    elif samples < LEAST_SAMPLES or not any(each.is_old for each in histories):
        advice = Advice.TOO_NEW
    elif not any(each.is_recent for each in histories) and any(p.is_running and not p.is_new for p in pods):
        advice = Advice.UNMEASURED  # The scraping has stopped, so the peak may be only that of its start.
    elif peak == 0:
        advice = Advice.IDLE
    else:
        wanted = max(peak * (100 + headroom) / 100, peak + LEAST_HEADROOM_MIB)
        advice, size = _decide(largest, peak, math.ceil(wanted / STEP_MIB) * STEP_MIB, card_mib)
        if advice is Advice.SHRINK and has_failed:
            advice, size = Advice.FAILING, None
    annotations, remove = _edits(largest, advice, size, card_mib) if size else ({}, [])
    return name._asdict() | {
        "pods": len(pods),
        "share_mib": largest.share_mib,
        "limit_mib": largest.limit_mib,
        "peak_mib": peak,
        "samples": samples,
        "advice": advice.value,
        "suggested_mib": size,
        "frees_mib": sum(max(0, pod.share_mib - size) * pod.devices for pod in pods)
        if size and advice is Advice.SHRINK
        else 0,
        "annotations": annotations,
        "remove": remove,
    }


def _decide(pod: PodBooking, peak: int, wanted: int, card_mib: int) -> tuple[Advice, int | None]:
    """Return the advice, and the size to ask for if it is another."""
    if wanted <= pod.share_mib * WORTH_SHRINKING and pod.container:
        return Advice.SHRINK, wanted
    limit = pod.limit_mib or pod.share_mib
    if pod.kind is BookingKind.FRACTION and peak >= limit * NEAR_LIMIT and min(wanted, card_mib) > limit:
        return Advice.GROW, min(wanted, card_mib)
    return Advice.KEEP, None


def _edits(pod: PodBooking, advice: Advice, size: int, card_mib: int) -> tuple[dict[str, str], list[str]]:
    """Return the annotations to set in the pod template, and the keys to take out of it."""
    if pod.kind is BookingKind.WHOLE:
        named = {pod_keys.CONTAINER_NAME_ANNOTATION: str(pod.container)}
        return {pod_keys.MEMORY_ANNOTATION: str(size), **named}, [GPU_RESOURCE]
    own_keys = request_key, limit_key = [
        f"{pod_keys.NV_FRACTIONS_PREFIX}{pod.container}.{suffix}"
        for suffix in (pod_keys.REQUEST_SUFFIX, pod_keys.LIMIT_SUFFIX)
    ]
    # Beside one of these two, the container's own keys are KAI's work, and are not in the template.
    is_short_form = bool({pod_keys.FRACTION_ANNOTATION, pod_keys.MEMORY_ANNOTATION} & set(pod.size_keys))
    written = [key for key in pod.size_keys if not (is_short_form and key in own_keys)]
    if pod.may_burst:
        # KAI takes a limit in MiB only beside the container's own request.
        request, limit = (size, pod.limit_mib) if advice is Advice.SHRINK else (pod.share_mib, size)
        annotations = {request_key: f"{request}Mi", limit_key: f"{limit}Mi"}
    elif size >= card_mib:
        return {}, written + [pod_keys.DEVICE_COUNT_ANNOTATION] * (pod.devices > 1)
    elif is_short_form:
        annotations = {pod_keys.MEMORY_ANNOTATION: str(size)}
    else:
        annotations = {key: f"{size}Mi" for key in own_keys if key in written}
    return annotations, [key for key in written if key not in annotations]
