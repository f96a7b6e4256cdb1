"""Each fault in a healthy lab, against the checks that should catch it."""

from contextlib import ExitStack

import pytest

from aliquot_lab.kube import kinds
from tests.faults.matrix import FAILED, MATRIX, NEVER_PASS, WARNING
from tests.lab.driver import eventually

pytestmark = pytest.mark.slow

STANDS = list(dict.fromkeys(row.stand for row in MATRIX))


@pytest.fixture(scope="module")
def site_of(tmp_path_factory):
    """Gives a stand's lab, and keeps one running at a time."""
    running = {}
    with ExitStack() as stack:

        def switch_to(stand):
            if stand not in running:
                running.clear()
                stack.close()
                running[stand] = stack.enter_context(stand.running(tmp_path_factory.mktemp("lab")))
            return running[stand]

        yield switch_to


def conform(site, checks, *options):
    chosen = [word for check in checks for word in ("--check", check)]
    return site.conform(*chosen, "--opt-in", "reclaim", *options)


def expect_caught(site, row):
    is_anywhere = row.node or row.fault.startswith("tenant")
    options = [] if is_anywhere else row.stand.focus
    site.lab.inject(row.fault, row.node)
    try:
        result = conform(site, row.checks, *options, *(["--wait", row.wait] if row.wait else []))
    finally:
        site.lab.clear_faults()
    eventually(lambda: not site.driver.all(kinds.POD, "kai-resource-reservation"))

    assert result.report["problems"] == []
    if row.outcome == WARNING:
        assert result.status == 0
        assert all(result[check]["evidence"]["warnings"][0] in result.output for check in row.checks)
        return
    assert {check: result[check]["outcome"] for check in row.checks} == dict.fromkeys(row.checks, row.outcome)
    assert (result.status, result.report["verdict"]) == (
        (1, "violated") if row.outcome == FAILED else (10, "incomplete")
    )
    assert all(check in result.output for check in row.checks)
    if row.node:
        (check,) = row.checks
        by_node = result[check]["nodes"]
        assert {node for node in by_node if by_node[node]["outcome"] != "passed"} == {row.node}
        assert len(by_node) == len(row.stand.nodes)


def expect_recovered(site, stand):
    """The control: with the faults cleared, every check that one of them turned red passes."""
    checks = {check for row in MATRIX if row.stand is stand for check in row.checks}
    result = conform(site, sorted(checks), *stand.focus)

    assert (result.status, result.having("passed")) == (0, checks - NEVER_PASS)
    assert result.having("known_limit") == checks & NEVER_PASS
    warning = [
        check for row in MATRIX if row.stand is stand and row.outcome == WARNING for check in row.checks
    ]
    assert [text for check in warning for text in result[check]["evidence"]["warnings"]] == []


CASES = [
    pytest.param(stand, row, id=str(row) if row else f"{stand}-cleared")
    for stand in STANDS
    for row in (*(row for row in MATRIX if row.stand is stand), None)
]


@pytest.mark.parametrize(("stand", "row"), CASES)
def test_the_named_checks_are_red_with_the_fault_and_green_without(site_of, stand, row):
    if row:
        expect_caught(site_of(stand), row)
    else:
        expect_recovered(site_of(stand), stand)
