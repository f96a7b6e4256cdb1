"""This rule checks that a change of versions or of mode has been rehearsed, where the inventory asks for that."""

from collections.abc import Iterator
from pathlib import Path

from aliquot.deploy.preflight.rule import PreflightContext, rule
from aliquot.errors import InputError
from aliquot.model.finding import Finding, Level
from aliquot.model.rehearsal_record import (
    FILE_NAME,
    RehearsalRecord,
    RehearsedStack,
    fingerprint,
    read_record,
)
from aliquot.model.spec import ENFORCERS, GPU_OPERATOR, KAI_SCHEDULER
from aliquot.upstream import route
from aliquot.upstream.compatibility import DRIVER
from aliquot.util import versions
from aliquot.util.trees import dig

MOST_RECORDS = 6
_MODE = "mode"
_ROLE_OF = {DRIVER: GPU_OPERATOR, _MODE: KAI_SCHEDULER}


@rule()
def rehearsal_record(context: PreflightContext) -> Iterator[Finding]:
    """With `aliquot_require_rehearsal`, a change of versions or of mode has a passed record that matches it."""
    spec = context.spec
    if not spec.require_rehearsal or spec.rehearsal:
        return
    live, wanted = _live(context), _as_mapping(RehearsedStack.of(spec))
    own = [name for name in live if _ROLE_OF.get(name, name) in context.plan.roles]
    if all(versions.same(live[name], wanted[name]) for name in own):
        return
    objections, passed, failed = [], [], []
    for path in _files(spec.rehearsal_records):
        try:
            record = read_record(path)
        except InputError as error:
            objections.append(str(error))
            continue
        if objection := _mismatch(record, context, live) or (record.has_passed and _doubt(record, context)):
            objections.append(f"{path}: {objection}")
        elif record.has_passed:
            passed.append(path)
        else:
            failed.append(f"{path}: it failed. While it is listed, no other record of this change counts")
    if passed and not failed:
        yield Finding(f"the change was rehearsed: {passed[-1]}", level=Level.NOTE)
        return
    yield Finding(
        f"no passed rehearsal matches the change to {spec.pins} in {spec.mode}",
        "Run `aliquot rehearse` from this cluster's present pins and values, and list its report folder in "
        "aliquot_rehearsal_records.",
        context.blocker_in_real_run,
        details=tuple([*objections, *failed][-MOST_RECORDS:]),
    )


def _files(places: tuple[Path, ...]) -> list[Path]:
    return [
        file for place in places for file in (sorted(place.rglob(FILE_NAME)) if place.is_dir() else [place])
    ]


def _live(context: PreflightContext) -> dict[str, str]:
    """Return the versions and the mode that run now. A failed revision's version may never have run."""
    found = {}
    for component in context.spec.stack:
        release = context.facts.release(component.release, component.namespace) if component.managed else None
        if release and release.was_ever_deployed:
            running = next((each.version for each in context.facts.installs[component.name]), None)
            found[component.name] = (
                release.version if release.status == "deployed" else running or release.version
            )
    driver = dig(context.facts.cluster_policy, "spec.driver.version")
    if driver and GPU_OPERATOR in found and context.plan.wiring.operator_driver:
        found[DRIVER] = driver
    if context.facts.mode and found:
        found[_MODE] = context.facts.mode
    return found


def _as_mapping(end: RehearsedStack) -> dict[str, str]:
    return {**end.versions, DRIVER: end.driver, _MODE: end.mode}


def _mismatch(record: RehearsalRecord, context: PreflightContext, live: dict[str, str]) -> str | None:
    """Say why a record is not of this change. It also counts for the way back, and for each state in between."""
    start, goal = record.origin, record.target
    if fingerprint(context.spec) == start.fingerprint:
        start, goal = goal, start
    if fingerprint(context.spec) != goal.fingerprint:
        return (
            f"it went from {start.pins} in {start.mode} to {goal.pins} in {goal.mode}; the versions, the mode or "
            "the Helm values differ from this cluster's"
        )
    if any(
        all(versions.same(state.get(name), each) for name, each in live.items())
        for state in _states(start, goal)
    ):
        return None
    return f"it did not start from what this cluster has: {', '.join(map(' '.join, live.items()))}"


def _states(start: RehearsedStack, goal: RehearsedStack) -> Iterator[dict[str, str]]:
    state, last = _as_mapping(start), _as_mapping(goal)
    yield state
    for stop in route.stops(state.get(GPU_OPERATOR), last.get(GPU_OPERATOR)):
        yield state | {GPU_OPERATOR: stop}
    for release in ((GPU_OPERATOR, DRIVER), ENFORCERS, (KAI_SCHEDULER, _MODE)):
        state = state | {name: last[name] for name in release if name in last}
        yield state


def _doubt(record: RehearsalRecord, context: PreflightContext) -> str | None:
    if record.hardware == "real" or (
        record.hardware == "simulated" and context.spec.accept_simulated_rehearsal
    ):
        return None
    return (
        f"its hardware was {record.hardware}. A simulated one counts with aliquot_accept_simulated_rehearsal"
    )
