"""The matrix leaves out no fault and no check, and the docs show it as it is.

A check counts as covered only by a row, and test_matrix.py runs every row and sees its checks fail.
"""

from collections import defaultdict

import pytest

from aliquot.cluster.causes.catalogue import CAUSES, ChainLink
from aliquot.suite.runner.catalogue import checks
from aliquot_lab.faults import FAULTS
from aliquot_lab.faults.catalogue import Fault, Scope
from tests.faults import page, test_matrix
from tests.faults.matrix import (
    FAILED,
    MATRIX,
    NO_FAULT,
    ONLY_UNTESTED,
    PASSED,
    SAME_LINK,
    STAGED_ROWS,
    UNTESTED,
)
from tests.faults.runs import SuiteResult, assert_caught
from tests.faults.staged import STAGED_FAULTS

CHECKS = {check.id: check for check in checks()}


def rows_that_run():
    """Return the rows that test_matrix.py is parametrized with, less any that is skipped or expected to fail."""
    return [
        case.values[0]
        for name, test in vars(test_matrix).items()
        if name.startswith("test_") and {mark.name for mark in test.pytestmark} == {"parametrize"}
        for mark in test.pytestmark
        if mark.args[0] == "row"
        for case in mark.args[1]
        if {each.name for each in case.marks} == {"lab"}
    ]


def never_seen_failing(rows):
    """Return the ids of the checks that can fail, and that none of these rows requires to."""
    failing = {
        check
        for row in rows
        for check in row.checks
        if row.outcome == (UNTESTED if check in ONLY_UNTESTED else FAILED)
    }
    return {check.id for check in CHECKS.values() if not check.only_measures} - failing


def test_every_fault_has_a_row_that_runs():
    assert {row.fault for row in rows_that_run()} == {*FAULTS, *STAGED_FAULTS}


def test_every_check_that_can_fail_is_seen_failing():
    assert never_seen_failing(rows_that_run()) == set()


@pytest.mark.parametrize(
    ("fault", "uncovered"),
    [("burst-denied", {"memory.burst"}), ("tenant-without-limit", {"audit.inside"}), ("cap-doubled", set())],
)
def test_a_check_is_uncovered_once_its_last_row_has_gone(fault, uncovered):
    assert never_seen_failing(row for row in rows_that_run() if row.fault != fault) == uncovered


@pytest.mark.parametrize("outcome", ["passed", "untested", "not_applicable", "known_limit", None])
def test_a_row_is_not_satisfied_by_another_checks_failure(outcome):
    row = next(row for row in MATRIX if row.outcome == FAILED and len(row.checks) == 2)

    def result(*outcomes):
        found = [
            {"id": check, "outcome": each} for check, each in zip(row.checks, outcomes, strict=True) if each
        ]
        return SuiteResult(1, " ".join(row.checks), {"checks": found, "problems": [], "verdict": "violated"})

    assert_caught(result(FAILED, FAILED), row)
    with pytest.raises(AssertionError):
        assert_caught(result(FAILED, outcome), row)


def test_each_row_names_checks_that_apply_in_its_mode():
    rows = (*MATRIX, *STAGED_ROWS)
    assert [
        (str(row), name) for row in rows for name in row.checks if row.lab.mode not in CHECKS[name].modes
    ] == []


def test_every_fault_of_a_node_has_a_cause_or_a_fix_that_no_other_has():
    of_nodes = {str(fault) for fault in Fault if fault.scope is Scope.NODE} - NO_FAULT - SAME_LINK.keys()
    faults_by_advice = defaultdict(set)
    for row in rows_that_run():
        if row.fault in of_nodes:
            faults_by_advice[row.cause or row.fix].add(row.fault)
    faults_by_advice.pop(None, None)

    assert set().union(*faults_by_advice.values()) == of_nodes
    assert [faults for faults in faults_by_advice.values() if len(faults) > 1] == []


def test_a_fault_is_let_off_that_only_if_it_is_none_or_breaks_the_same_link_as_another():
    def causes_of(*faults):
        return {row.cause for row in rows_that_run() if row.fault in faults and row.outcome == FAILED}

    assert {row.outcome for row in rows_that_run() if row.fault in NO_FAULT} == {PASSED}
    for fault, originals in SAME_LINK.items():
        assert set() < causes_of(fault) <= causes_of(*originals) - {None}


def test_every_link_is_broken_by_some_fault():
    assert {CAUSES[row.cause].link for row in rows_that_run() if row.cause} == set(ChainLink)


def test_the_page_is_current():
    assert page.PAGE.read_text() == page.refreshed(), "run `python -m tests.faults.page`"
