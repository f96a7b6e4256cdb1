"""Each fault of the matrix is injected into a healthy lab, and the checks of its row must catch it."""

import pytest

from tests.faults.labs import declare, declare_hosts, node_options, title
from tests.faults.matrix import KNOWN_LIMITS, MATRIX, STAGED_ROWS, WARNING
from tests.faults.runs import assert_caught, assert_explained, assert_mended, run_suite
from tests.faults.staged import STAGED_FAULTS

pytestmark = pytest.mark.slow

LABS = list(dict.fromkeys(row.lab for row in MATRIX))


def in_their_labs(rows):
    return [pytest.param(row, id=str(row), marks=pytest.mark.lab(row.lab)) for row in rows]


def options_of(row):
    waits = ["--wait", row.wait] if row.wait else []
    if row.profile:
        return [f"--profile={row.profile}", *waits]
    nodes = [] if row.node or row.fault.startswith("tenant") else node_options(row.lab)
    return ["--opt-in=reclaim", *nodes, *waits, *(f"--check={check}" for check in row.checks)]


@pytest.mark.parametrize("row", in_their_labs(MATRIX))
def test_an_injected_fault_is_caught(lab, tmp_path, row):
    declare(lab, **row.variables)
    if row.hosts:
        declare_hosts(lab)
    if row.night_before:
        lab.inject(row.night_before, row.node)
        proof = run_suite(lab, tmp_path / "night-before", f"--node={row.node}", checks=["memory.past-share"])
        assert proof.exit_code == 1
    lab.inject(row.fault, row.node)

    result = run_suite(lab, tmp_path, *options_of(row))
    if row.mends:
        assert_mended(lab, result, lambda: run_suite(lab, tmp_path / "mended", *options_of(row)))

    lab.clear_faults()  # It raises if the fault cannot be taken back.
    assert_caught(result, row)
    assert_explained(result, row, tmp_path)


@pytest.mark.parametrize("row", in_their_labs(STAGED_ROWS))
def test_a_staged_fault_is_caught(lab, tmp_path, monkeypatch, row):
    options = STAGED_FAULTS[row.fault](lab, tmp_path, monkeypatch)

    assert_caught(run_suite(lab, tmp_path / "report", *options, checks=row.checks), row)


@pytest.mark.parametrize(
    "spec", [pytest.param(spec, id=title(spec), marks=pytest.mark.lab(spec)) for spec in LABS]
)
@pytest.mark.lasts(60)
def test_without_a_fault_every_check_of_the_labs_rows_passes(lab, tmp_path, spec):
    rows = [row for row in MATRIX if row.lab is spec]
    checks = {check for row in rows for check in row.checks}
    if any(row.hosts for row in rows):
        declare_hosts(lab)

    result = run_suite(lab, tmp_path, "--opt-in=reclaim", *node_options(spec), checks=sorted(checks))

    assert result.outcomes == {
        check: "known_limit" if check in KNOWN_LIMITS else "passed" for check in checks
    }
    assert result.exit_code == 0
    warning = [check for row in rows if row.outcome == WARNING for check in row.checks]
    assert [text for check in warning for text in result.checks[check]["evidence"]["warnings"]] == []
