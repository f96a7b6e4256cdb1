"""The rule that a change of versions or of mode has been rehearsed, where the inventory asks for that."""

from collections.abc import Iterator
from pathlib import Path

from aliquot import versions
from aliquot.catalog import TITLES
from aliquot.compatibility import DRIVER
from aliquot.errors import InputError
from aliquot.preflight.rule import Case, Finding, Level, rule
from aliquot.rehearsal.record import FILE_NAME, End, Record, fingerprint, read_record
from aliquot.spec import GPU_OPERATOR
from aliquot.trees import dig
from aliquot.upgrades import route

MOST_RECORDS = 6
_MODE = "mode"


@rule()
def rehearsal_record(case: Case) -> Iterator[Finding]:
    """With `aliquot_require_rehearsal`, a change of versions or of mode has a passed record that matches it."""
    spec = case.spec
    if not spec.require_rehearsal or spec.rehearsal:
        return
    live, wanted = _live(case), _as_mapping(End.of(spec))
    if all(versions.same(version, wanted[name]) for name, version in live.items()):
        return
    objections = []
    for path in _files(spec.rehearsal_records):
        try:
            objection = _objection(read_record(path), case, live)
        except InputError as error:
            objections.append(str(error))
            continue
        if objection is None:
            yield Finding(f"the change was rehearsed: {path}", level=Level.NOTE)
            return
        objections.append(f"{path}: {objection}")
    yield Finding(
        f"no passed rehearsal matches the change to {spec.pins} in {spec.mode}",
        "Run `aliquot rehearse` from this cluster's present pins and values, and list its report folder in "
        "aliquot_rehearsal_records.",
        Level.WARNING if case.check_mode else Level.BLOCKER,
        details=tuple(objections[-MOST_RECORDS:]),
    )


def _files(places: tuple[Path, ...]) -> list[Path]:
    return [
        file for place in places for file in (sorted(place.rglob(FILE_NAME)) if place.is_dir() else [place])
    ]


def _live(case: Case) -> dict[str, str]:
    """What runs now, of that which the plan would change. A failed revision's version may never have run."""
    found = {}
    for component in case.spec.stack:
        release = case.plan.steps[component.name].release
        if release and release.was_ever_deployed:
            running = next((each.version for each in case.facts.installs[component.name]), None)
            found[component.name] = (
                release.version if release.status == "deployed" else running or release.version
            )
    driver = dig(case.facts.cluster_policy, "spec.driver.version")
    if driver and GPU_OPERATOR in found and case.plan.wiring.operator_driver:
        found[DRIVER] = driver
    if case.facts.mode and found:
        found[_MODE] = case.facts.mode
    return found


def _as_mapping(end: End) -> dict[str, str]:
    return {**end.versions, DRIVER: end.driver, _MODE: end.mode}


def _objection(record: Record, case: Case, live: dict[str, str]) -> str | None:
    """A record vouches for the way back too, and for a change that was cut off half-way."""
    ends = [_as_mapping(end) for end in (record.origin, record.target)]
    if fingerprint(case.spec) not in (record.origin.fingerprint, record.target.fingerprint):
        return (
            f"it went from {record.origin.pins} in {record.origin.mode} to {record.target.pins} in "
            f"{record.target.mode}; the versions, the mode or the Helm values differ from this cluster's"
        )
    for name, version in live.items():
        rehearsed = [end.get(name) for end in ends]
        passed = [*rehearsed, *(route.stops(*rehearsed) if name == GPU_OPERATOR else ())]
        if not any(versions.same(version, each) for each in passed):
            return f"it did not start from {TITLES.get(name, name)} {version}, which this cluster has"
    if not record.has_passed:
        return "it failed"
    if record.hardware != "real" and not (
        record.hardware == "simulated" and case.spec.accept_simulated_rehearsal
    ):
        return f"its hardware was {record.hardware}. A simulated one counts with aliquot_accept_simulated_rehearsal"
    return None
