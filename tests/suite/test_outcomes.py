"""However a check ends, its result has the outcome, the whole message, and the next step as a field."""

import pytest

from aliquot.errors import InputError, RefusedError
from aliquot.kube import ApiError, UnreachableError
from aliquot.model.finding import Finding
from aliquot.suite.outcomes import CheckResult, Failed, NoFreeGpu, Outcome, Untested, conclude


def ended_by(error):
    def body():
        raise error

    conclude(result := CheckResult(), body)
    return result


@pytest.mark.parametrize(
    "body",
    [
        lambda result: result.expect(False, "a is b.", "Frobnicate it."),
        lambda result: result.expect_none(["a is b"], "Frobnicate it."),
    ],
)
def test_a_next_step_is_a_field_whatever_its_words(body):
    conclude(result := CheckResult(), lambda: body(result))
    assert (result.outcome, result.finding) == ("failed", Finding("a is b.", "Frobnicate it."))
    assert result.message == "a is b. Frobnicate it."


def test_a_message_is_never_searched_for_a_next_step():
    message = "GET /pods: 403 no free GPU. Check the binder."
    result = ended_by(Untested(message))
    assert (result.message, result.finding) == (message, Finding(message))


def test_a_consequence_keeps_the_next_step_of_its_cause():
    result = ended_by(Untested.because("no card", Failed("a is b.", "Frobnicate it.")))
    assert (result.outcome, result.finding) == ("untested", Finding("no card: a is b.", "Frobnicate it."))


def test_each_kind_of_error_is_untested_and_has_its_own_next_step():
    errors = [ApiError("GET", 401, "x"), ApiError("GET", 403, "x"), UnreachableError("x"), InputError("x")]
    results = [ended_by(error) for error in [*errors, NoFreeGpu("x")]]
    assert {result.outcome for result in results} == {"untested"}
    assert len({result.finding.next_step for result in results} - {""}) == len(results)


@pytest.mark.parametrize(
    "error", [ApiError("GET", 409, ": 403 "), RefusedError("cannot reach the API server")]
)
def test_an_errors_wording_chooses_no_next_step(error):
    assert ended_by(error).finding == Finding(str(error))


def test_a_bug_is_untested_and_raised_again():
    result = CheckResult(Outcome.PASSED)
    with pytest.raises(ZeroDivisionError):
        conclude(result, lambda: 1 / 0)
    assert result.outcome == "untested"


def test_a_check_that_says_nothing_does_not_pass():
    conclude(result := CheckResult(), lambda: None)
    assert result.outcome == "untested"


@pytest.mark.parametrize(
    ("outcomes", "worst", "message"),
    [
        ("passed failed untested failed", "failed", "n1 (also on n3)"),
        ("passed untested known_limit", "untested", "n1"),
        ("passed known_limit", "known_limit", "n1"),
        ("not_applicable passed", "passed", "n1"),
    ],
)
def test_the_worst_node_decides(outcomes, worst, message):
    nodes = {
        f"n{n}": CheckResult(Outcome(each), f"n{n}", {"n": n}, finding=Finding(f"n{n}"))
        for n, each in enumerate(outcomes.split())
    }
    result = CheckResult(nodes=nodes)
    result.adopt_worst()
    assert (result.outcome, result.message, result.evidence) == (worst, message, {"n": 1})
    assert result.finding == Finding("n1")
