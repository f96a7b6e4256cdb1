"""What a sequence of results makes of a node's entry, and which fractions the entry then covers."""

from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aliquot.cluster.proofs.coverage import CoverageInputs, FractionStart, ProofState, assess
from aliquot.cluster.proofs.entries import MOST_WINDOWS, NodeRecord, ProofRecord
from tests.cluster.proofs.support import (
    FINGERPRINT,
    PROOF,
    after_failure,
    after_pass,
    at,
    failed,
    failure,
    passing,
    proved,
)

POOL = "memory.pool"
WEEK = 7 * 24


def started(hour, **terms):
    return FractionStart(
        "team", f"pod-{hour}", f"uid-{hour}", "gpu", None if hour is None else at(hour), **terms
    )


def coverage_of(entry, fractions=(), *, hour=100, fingerprint=FINGERPRINT, **terms):
    inputs = CoverageInputs({"gpu": "uid"}, {"uid": fingerprint}, fractions)
    return assess(ProofRecord({"uid": entry}), inputs, now=at(hour), max_age=timedelta(hours=WEEK), **terms)


def uncovered(entry, fractions):
    return {each.fraction for each in coverage_of(entry, fractions).uncovered}


@given(st.lists(st.booleans(), max_size=40))
def test_no_fraction_is_covered_that_started_next_to_a_failure(holds):
    """A try is made at each even hour, and a fraction starts at each odd one. The last try passes."""
    entry, holds = NodeRecord("gpu"), [*holds, True]
    for number, has_held in enumerate(holds):
        entry = (after_pass if has_held else after_failure)(entry, 2 * number)
    fractions = [started(2 * number - 1) for number in range(len(holds) + 1)]
    neighbours = zip(fractions, [True, *holds], [*holds, True], strict=True)
    doubtful = {fraction for fraction, before, after in neighbours if not (before and after)}

    found = uncovered(entry, fractions)

    assert len(entry.windows) <= MOST_WINDOWS
    assert found >= doubtful
    assert found == doubtful or len(entry.windows) == MOST_WINDOWS
    assert fractions[-1] not in found


@pytest.mark.parametrize(
    ("fraction", "is_covered"),
    [
        pytest.param(started(10), False, id="in-the-second-of-the-last-good-probe"),
        pytest.param(started(30), False, id="in-the-second-of-the-repair"),
        pytest.param(started(None), False, id="at-an-unknown-time"),
        pytest.param(started(None, is_between_runs=True), True, id="waiting-to-restart"),
    ],
)
def test_the_edges_of_a_window(fraction, is_covered):
    mended = after_pass(after_failure(proved("gpu", 10), 20), 30)

    assert coverage_of(mended, [fraction]).covered == is_covered


def test_a_look_from_inside_covers_only_that_run_of_the_container():
    seen = started(20)
    mended = replace(after_pass(failed("gpu"), 30), seen_capped=frozenset({seen.key}))
    restarted = replace(seen, started=at(25))

    assert uncovered(mended, [seen, restarted]) == {restarted}


def test_a_node_clock_that_was_set_back_widens_the_window():
    mended = after_pass(after_failure(proved("gpu", 50), 60), 5)

    assert uncovered(mended, [started(2), started(49)]) == {started(2), started(49)}


def test_a_pass_that_began_before_a_failure_does_not_clear_it():
    read_by_both = failed("gpu", 1)
    failed_again = read_by_both.after_failure(PROOF, failure(2), read_by_both)

    assert failed_again.after_pass(passing(3), read_by_both) == failed_again
    assert failed_again.failures[PROOF].since == at(1)


@pytest.mark.parametrize("order", [(PROOF, POOL), (POOL, PROOF)], ids=" ".join)
def test_where_the_proof_fails_too_the_proof_alone_has_to_pass_again(order):
    entry = known = proved("gpu")
    for check in order:
        entry = entry.after_failure(check, failure(1, check), known)

    assert after_pass(entry, 2).failures == {}


def test_an_escape_outlasts_a_proof_unless_its_check_no_longer_applies():
    entry = after_failure(proved("gpu"), 1, POOL)

    assert list(after_pass(entry, 2).failures) == [POOL]
    assert after_pass(entry, 2, replaces=[POOL]).failures == {}


@pytest.mark.parametrize(
    ("hour", "change", "state"),
    [
        (WEEK, {}, ProofState.PROVED),
        (WEEK + 1, {}, ProofState.STALE),
        (-1, {}, ProofState.STALE),
        *((1, {part: "another"}, ProofState.STALE) for part in FINGERPRINT),
        (1, {"enforcer": None}, ProofState.STALE),
    ],
    ids=str,
)
def test_a_proof_counts_while_it_is_young_and_its_fingerprint_matches(hour, change, state):
    assert coverage_of(proved("gpu"), hour=hour, fingerprint=FINGERPRINT | change).nodes["gpu"].state is state


def test_a_proof_with_an_unreadable_fingerprint_counts_only_in_its_own_run():
    partial = FINGERPRINT | {"enforcer": None}
    entry = replace(proved("gpu"), proof=replace(proved("gpu").proof, fingerprint=partial))

    assert coverage_of(entry, fingerprint=partial, just_proved={"uid"}).having(ProofState.PROVED) == ["gpu"]
    assert coverage_of(entry, fingerprint=partial).having(ProofState.STALE) == ["gpu"]


def test_a_failure_does_not_expire():
    assert coverage_of(failed("gpu"), hour=100 * WEEK).having(ProofState.FAILED) == ["gpu"]


def test_one_uncovered_fraction_among_many_is_not_rounded_away():
    stray = replace(started(1), node="unknown")
    coverage = coverage_of(proved("gpu"), [*[started(1)] * 30_000, stray])

    assert (coverage.percent, coverage.reaches(100), coverage.reaches(99.9)) == (99.99, False, True)


RUNNING = {"running": {"startedAt": "2026-01-01T05:00:00Z"}}


@pytest.mark.parametrize(
    ("phase", "container", "state", "expected"),
    [
        ("Running", "main", RUNNING, (at(5), False)),
        ("Running", "main", {"waiting": {"reason": "CrashLoopBackOff"}}, (None, True)),
        ("Pending", "setup", RUNNING, (at(5), False)),
        ("Running", "main", {}, (None, False)),
    ],
    ids=["running", "crashing", "init-container", "unknown"],
)
def test_a_fractions_start_is_that_of_the_container_with_the_gpu(phase, container, state, expected):
    other = {"running": {"startedAt": "2026-01-01T09:00:00Z"}}
    statuses = {name: {"name": name, "state": other} for name in ("setup", "proxy", "main")}
    statuses[container]["state"] = state
    annotations = {"gpu-fraction": "0.5", "gpu-fraction-container-name": container}
    pod = {
        "metadata": {"name": "a", "namespace": "team", "uid": "1", "annotations": annotations},
        "spec": {"schedulerName": "kai-scheduler", "nodeName": "gpu", "containers": [{"name": "proxy"}]},
        "status": {
            "phase": phase,
            "initContainerStatuses": [statuses.pop("setup")],
            "containerStatuses": list(statuses.values()),
        },
    }

    found = FractionStart.of(pod)

    assert (found.started, found.is_between_runs) == expected
