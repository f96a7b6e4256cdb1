"""A read-only check that fails just after an outage, on a clock that only sleeping moves."""

from types import SimpleNamespace

import pytest

from aliquot.kube import RetryPolicy, retry
from aliquot.suite import CheckResult, Failed, Profile, Untested
from aliquot.suite.runner import dispatch
from tests.deploy.gates.test_waiting import Clock, outage


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(dispatch, "time", fake := Clock())
    monkeypatch.setattr(retry, "time", fake)
    return fake


def judge(server, is_healthy, profile=Profile.READ_ONLY, area="stack"):
    """Like the real checks, this one sees what was true when the nodes were last read."""
    seen = [False]

    def check():
        if not seen[-1]:
            raise Failed("the binder is not ready")

    api = SimpleNamespace(retry_policy=server)
    cluster = SimpleNamespace(api=api, read_nodes=lambda: seen.append(is_healthy()))
    dispatch.once_recovered(
        cluster, SimpleNamespace(profile=profile, area=area), result := CheckResult(), check
    )
    return result


@pytest.mark.parametrize("delay", [0, 100])
def test_a_controller_that_comes_back_is_no_violation(clock, delay):
    outage(clock, server := RetryPolicy(), 15)
    clock.sleep(delay)
    (warning,) = judge(server, lambda: clock.now > 40).evidence["warnings"]
    assert warning.endswith("the binder is not ready")


def test_one_that_stays_away_is(clock):
    outage(clock, server := RetryPolicy(), 15)
    with pytest.raises(Failed):
        judge(server, lambda: False)


def test_with_outages_without_end_nobody_can_tell(clock):
    outage(clock, server := RetryPolicy(), 15)
    with pytest.raises(Untested, match="keeps going down"):
        judge(server, lambda: outage(clock, server, 15))


def test_a_failure_stands_without_an_outage_or_where_a_probe_or_the_audit_saw_it(clock):
    with pytest.raises(Failed):
        judge(server := RetryPolicy(), lambda: True)
    outage(clock, server, 15)
    with pytest.raises(Failed):
        judge(server, lambda: True, Profile.SMOKE)
    with pytest.raises(Failed):
        judge(server, lambda: True, area="audit")
