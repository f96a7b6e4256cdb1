"""These pure functions judge what was seen. A disruption is acceptable only if the plan announced it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from aliquot.model.modes import Mode
from aliquot.model.rehearsal_record import RehearsalVerdict
from aliquot.model.spec import ENFORCERS, GPU_FRACTIONING, GPU_OPERATOR, HAMI_ISOLATOR, KAI_SCHEDULER
from aliquot.rehearsal.observed import (
    HolderOutcome,
    MemoryHolder,
    NewPod,
    NewPodResult,
    ProofResult,
    Transition,
)
from aliquot.suite.guarantees import GUARANTEES
from aliquot.util.wording import count, some


class FailureCode(StrEnum):
    """Why a rehearsal failed. The likelier a reason is to be the cause of others, the earlier it is listed."""

    BASELINE = "baseline_not_conformant"
    QUEUES_LOST = "queues_lost"
    SCHEDULING_LOST = "scheduling_lost"
    ADMISSION_LOST = "admission_lost"
    SITE_FAILED = "site_failed"
    ENFORCEMENT_LOST = "enforcement_lost"
    CANARIES_KILLED = "canaries_killed"
    TENANTS_LOST = "tenants_lost"
    DATA_LOST = "data_lost"
    STARTS_FAILED = "starts_failed"
    NOT_CONFORMANT = "not_conformant"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class FailureReason:
    """One reason why a rehearsal failed, with the stage in which it arose."""

    code: FailureCode
    stage: str
    message: str


class Effect(StrEnum):
    """A way in which a tenant can notice a change."""

    NO_ADMISSION = "no_admission"
    NO_SCHEDULING = "no_scheduling"
    NO_ENFORCER = "no_enforcer"
    UNCAPPED = "uncapped"
    FAILED_START = "failed_start"
    EVICTED = "evicted"
    RESTARTED = "restarted"
    CAP_LOST = "cap_lost"


@dataclass(frozen=True)
class ObservedDisruption:
    """An effect that the canaries felt, with the entry of the plan that announced it, if any did."""

    effect: Effect
    message: str
    announced_by: str | None


DRIVER_RESTART = "driver_restart"
_PAUSE = {Effect.NO_ADMISSION, Effect.NO_SCHEDULING}
_UNENFORCED = {Effect.NO_ENFORCER, Effect.UNCAPPED, Effect.FAILED_START}
_KILLED = {Effect.EVICTED, Effect.RESTARTED}
ANNOUNCES = {
    DRIVER_RESTART: {Effect.NO_SCHEDULING, Effect.NO_ENFORCER, Effect.FAILED_START, *_KILLED},
    "enforcer_restart": {Effect.NO_SCHEDULING, *_UNENFORCED},
    "kai_downgrade": {*_PAUSE, Effect.FAILED_START, Effect.UNCAPPED},
    "mode_change": {*_PAUSE, *_UNENFORCED, Effect.RESTARTED, Effect.CAP_LOST},
    KAI_SCHEDULER: _PAUSE,
    # The toolkit restarts the runtime, and on k3s the API server with it.
    GPU_OPERATOR: {*_PAUSE, Effect.FAILED_START},
    GPU_FRACTIONING: {Effect.NO_SCHEDULING},
    HAMI_ISOLATOR: {Effect.NO_SCHEDULING},
}
"""Each entry of a plan announces these effects. Where two explain an effect, the one last begun is named."""
_ROLES = {"enforcer_restart": ENFORCERS, "kai_downgrade": (KAI_SCHEDULER,), "mode_change": (KAI_SCHEDULER,)}
"""These roles carry an entry out. Any other entry has the name of its role."""
BRIEF_PAUSE_SECONDS = 60
"""A pause that ends sooner by itself is attributed to the change, even if it began after site.yml had ended.

KAI's binder alone may wait 40 s for a reservation pod before it tries again.
"""
NEAR_SECONDS = 5
"""A driver restart explains only what happens on its own node, and this close to it. It kills nothing once over."""

_GAPS = {
    "admission": Effect.NO_ADMISSION,
    "scheduling": Effect.NO_SCHEDULING,
    "enforcement": Effect.NO_ENFORCER,
}
_EFFECTS = {
    Effect.NO_ADMISSION: (FailureCode.ADMISSION_LOST, "new fraction pods were refused"),
    Effect.NO_SCHEDULING: (FailureCode.SCHEDULING_LOST, "no fraction pod was scheduled"),
    Effect.NO_ENFORCER: (FailureCode.ENFORCEMENT_LOST, "a new container would have got no cap"),
    Effect.UNCAPPED: (FailureCode.ENFORCEMENT_LOST, "started without a cap"),
    Effect.FAILED_START: (FailureCode.STARTS_FAILED, "got no working GPU, or never ran"),
    Effect.EVICTED: (FailureCode.CANARIES_KILLED, "evicted"),
    Effect.RESTARTED: (FailureCode.CANARIES_KILLED, "restarted, which loses what is in GPU memory"),
    Effect.CAP_LOST: (FailureCode.ENFORCEMENT_LOST, "no longer held to the limit"),
}
"""Each effect has a code under which it fails a rehearsal if it was not announced, and a description."""


def verdict(reasons: list[FailureReason], legs: Iterable[Transition]) -> RehearsalVerdict:
    if reasons:
        return RehearsalVerdict.FAILED
    return RehearsalVerdict.PASSED_WITH_DISRUPTION if any(map(disruptions, legs)) else RehearsalVerdict.PASSED


def disruptions(leg: Transition) -> list[ObservedDisruption]:
    """Return all that the canaries felt during a leg."""
    return [*_gaps(leg), *_pods(leg)] if leg.has_canaries and leg.site else []


def reasons_against(leg: Transition) -> list[FailureReason]:
    """Return the reasons why a leg fails the rehearsal, with the likeliest cause first."""
    found = [
        (_EFFECTS[each.effect][0], f"{each.message}. The plan did not announce that.")
        for each in disruptions(leg)
        if each.announced_by is None
    ]
    if leg.site and leg.site.detail:
        found.append((FailureCode.SITE_FAILED, leg.site.detail))
    if leg.lost_queues:
        found.append((FailureCode.QUEUES_LOST, f"queues did not survive: {some(leg.lost_queues)}."))
    if leg.has_canaries and leg.site:
        found += [*_recovery_failures(leg), *_holder_failures(leg)]
    return [
        FailureReason(code, leg.name, text)
        for code, text in sorted(found, key=lambda each: list(FailureCode).index(each[0]))
    ]


def _announcer(leg: Transition, effect: Effect, node: str, start: float, end: float) -> str | None:
    """Return the entry of the plan that announced an effect, or None, as always after site.yml has ended."""
    assert leg.site is not None
    is_brief_pause = effect in _PAUSE and end - start < BRIEF_PAUSE_SECONDS
    if leg.site.end is not None and start > leg.site.end and not is_brief_pause:
        return None
    keys = [key for key, effects in ANNOUNCES.items() if key in leg.announced and effect in effects]
    tail = 0 if effect in _KILLED else NEAR_SECONDS
    if DRIVER_RESTART in keys and any(
        node in ("", restart.subject)
        and restart.start - NEAR_SECONDS <= end
        and start <= (math.inf if restart.end is None else restart.end + tail)
        for restart in leg.driver_restarts
    ):
        return DRIVER_RESTART

    def began(key: str) -> float:
        roles = _ROLES.get(key, (key,))
        return max(
            (role.start for role in leg.roles if role.subject in roles and role.start <= end), default=0
        )

    return max((key for key in keys if key != DRIVER_RESTART), key=began, default=None)


def _gaps(leg: Transition) -> Iterator[ObservedDisruption]:
    for kind, effect in _GAPS.items():
        words = _EFFECTS[effect][1]
        periods: dict[tuple[str, str | None], list[float]] = defaultdict(list)
        for gap in leg.gaps[kind]:
            subject = f"{words} on {gap.subject}" if gap.subject else words
            if gap.end is None:
                seconds = leg.end - gap.start
                yield ObservedDisruption(
                    effect, f"{subject} for the last {seconds:.0f} s of the watch ({gap.detail})", None
                )
            else:
                by = _announcer(leg, effect, gap.subject, gap.start, gap.end)
                periods[subject, None if _lingers(leg, effect, gap.end) else by].append(gap.end - gap.start)
        for (subject, by), lengths in periods.items():
            split = f", in {len(lengths)} periods of up to {max(lengths):.1f} s" * (len(lengths) > 1)
            yield ObservedDisruption(effect, f"{subject} for {sum(lengths):.1f} s{split}", by)


def _lingers(leg: Transition, effect: Effect, end: float) -> bool:
    """Return whether a gap went on well after site.yml had said that all is ready, whenever it began."""
    grace = BRIEF_PAUSE_SECONDS if effect in _PAUSE else NEAR_SECONDS
    return bool(leg.site and leg.site.end is not None and end - leg.site.end >= grace)


def _pods(leg: Transition) -> Iterator[ObservedDisruption]:
    groups: dict[tuple[str, Effect, str | None], list[tuple[str, str]]] = defaultdict(list)
    for holder in leg.holders:
        if effect := _holder_effect(leg, holder):
            moment = holder.start if holder.lost is None or effect is Effect.FAILED_START else holder.lost
            by = _announcer(leg, effect, holder.node, moment, moment)
            groups["holder", effect, by].append((holder.name, holder.detail))
    for pod in leg.newcomers:
        if effect := _new_pod_effect(leg, pod):
            by = _announcer(leg, effect, pod.node, pod.created, pod.ended or leg.end)
            if effect is Effect.UNCAPPED and not by and _was_overtaken_by_the_driver(leg, pod):
                by = DRIVER_RESTART
            got = pod.allocated_mib and f"it got {pod.allocated_mib:,} MiB of a limit of {leg.limit_mib:,}"
            groups["new pod", effect, by].append((pod.name, got or pod.detail))
    for (noun, effect, by), members in groups.items():
        name, detail = members[0]
        example = name + f": {detail}" * bool(detail)
        yield ObservedDisruption(effect, f"{count(len(members), noun)} {_EFFECTS[effect][1]} ({example})", by)


def _was_overtaken_by_the_driver(leg: Transition, pod: NewPod) -> bool:
    """Return whether the pod had its node, but had not finished starting, when fractiond left for a driver restart.

    It is still a failure if KAI bound it well after fractiond had left, if it was found uncapped after fractiond's
    return, or if fractiond had gone before the GPU Operator was touched.
    """
    assert leg.site is not None
    if leg.modes[0] is not Mode.NV_FRACTIONS or pod.bound is None or pod.ended is None:
        return False
    began = min((role.start for role in leg.roles if role.subject == GPU_OPERATOR), default=leg.site.start)
    return any(
        gap.subject == pod.node
        and gap.end is not None
        and max(began, pod.bound - NEAR_SECONDS) <= gap.start <= pod.ended <= gap.end + NEAR_SECONDS
        and _announcer(leg, Effect.NO_ENFORCER, gap.subject, gap.start, gap.end) == DRIVER_RESTART
        for gap in leg.gaps["enforcement"]
    )


def _holder_effect(leg: Transition, holder: MemoryHolder) -> Effect | None:
    # Only a replacement can have started in an enforcer's absence, whatever CUDA told the others.
    was_missed = (
        bool(leg.site and holder.start >= leg.site.start)
        and not holder.is_told_its_share
        and all(GUARANTEES[mode].caps_memory for mode in leg.modes)
    )
    if holder.fate is HolderOutcome.EVICTED:
        return Effect.EVICTED
    if holder.fate is HolderOutcome.RESTARTED:  # fractiond stops what started in its absence
        return Effect.FAILED_START if was_missed else Effect.RESTARTED
    if holder.cap is ProofResult.BROKEN:
        return Effect.UNCAPPED if was_missed else Effect.CAP_LOST
    return None


def _new_pod_effect(leg: Transition, pod: NewPod) -> Effect | None:
    if pod.result is NewPodResult.UNCAPPED:
        before, after = (GUARANTEES[mode] for mode in leg.modes)
        may_be_uncapped = before.admits_fractions and not before.caps_memory and not _is_late(leg, pod)
        return Effect.UNCAPPED if after.caps_memory and not may_be_uncapped else None
    if pod.result in (NewPodResult.FAILED, NewPodResult.STRANDED):
        return Effect.FAILED_START
    return Effect.EVICTED if pod.result is NewPodResult.EVICTED else None


def _is_late(leg: Transition, pod: NewPod) -> bool:
    """Return whether the pod was created after site.yml had succeeded."""
    site = leg.site
    return bool(site and site.end is not None and not site.detail and pod.created > site.end)


def _recovery_failures(leg: Transition) -> Iterator[tuple[FailureCode, str]]:
    guarantees = GUARANTEES[leg.modes[1]]
    is_explained = (leg.site and leg.site.detail) or any(
        gap.end is None for kind in _GAPS for gap in leg.gaps[kind]
    )
    if not leg.has_recovered and not is_explained:
        if guarantees.admits_fractions:
            seen = next((each.detail for each in reversed(leg.newcomers) if each.detail), "none was admitted")
            yield FailureCode.STARTS_FAILED, f"new fraction pods no longer run; last seen: {seen}."
        else:
            yield FailureCode.NOT_CONFORMANT, f"KAI still admits fractions in {leg.modes[1]}."
    late = [each for each in leg.newcomers if _is_late(leg, each) and each.has_run]
    if guarantees.caps_memory and late and all(each.result is NewPodResult.UNCLEAR for each in late):
        seen = f"new pods got only {late[0].allocated_mib:,} of their {leg.limit_mib:,} MiB."
        yield FailureCode.INCONCLUSIVE, f"{seen} Look for other users of the GPUs of {late[0].node}."


def _holder_failures(leg: Transition) -> Iterator[tuple[FailureCode, str]]:
    # Where KAI refuses fractions it refuses every update to them too, so no step can reach a holder.
    could_be_examined = leg.has_recovered and GUARANTEES[leg.modes[1]].admits_fractions
    for holder in leg.holders:
        pod = f"{holder.node}: pod {holder.name}"
        if holder.data is ProofResult.BROKEN:
            yield FailureCode.DATA_LOST, f"{pod} kept running, but {holder.detail}."
        elif ProofResult.UNTESTED in (holder.data, holder.cap) and could_be_examined:
            yield FailureCode.INCONCLUSIVE, f"{pod} could not be examined: {holder.detail}"
