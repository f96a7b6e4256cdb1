"""The matrix leaves out no fault and no check, and the docs show it as it is."""

from aliquot.suite.runner.catalogue import checks
from aliquot_lab.faults import FAULTS
from tests.faults import page
from tests.faults.matrix import FAILED, MATRIX, TURNED_RED_ELSEWHERE

CHECKS = {check.id: check for check in checks()}


def test_every_fault_has_a_row():
    assert {row.fault for row in MATRIX} == set(FAULTS)


def test_every_check_that_can_fail_is_turned_red():
    here = {check for row in MATRIX if row.outcome == FAILED for check in row.checks}

    assert here.isdisjoint(TURNED_RED_ELSEWHERE)
    assert here | set(TURNED_RED_ELSEWHERE) == {
        name for name, check in CHECKS.items() if not check.only_measures
    }


def test_a_check_that_is_turned_red_elsewhere_is_named_there():
    root = page.PAGE.parents[1]

    assert [
        name for name, path in TURNED_RED_ELSEWHERE.items() if name not in (root / path).read_text()
    ] == []


def test_each_row_names_checks_that_apply_in_its_mode():
    assert [
        (str(row), name) for row in MATRIX for name in row.checks if row.stand.mode not in CHECKS[name].modes
    ] == []


def test_the_page_is_current():
    assert page.PAGE.read_text() == page.refreshed(), "run `python -m tests.faults.page`"
