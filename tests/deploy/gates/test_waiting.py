"""The gates' loop, on a clock that only sleeping moves."""

from itertools import cycle

import pytest

from aliquot.deploy.gates import waiting
from aliquot.deploy.gates.waiting import GateTimeoutError, UnmetCondition, wait_until_met
from aliquot.kube import RetryPolicy, UnreachableError, retry


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(waiting, "time", fake := Clock())
    monkeypatch.setattr(retry, "time", fake)
    return fake


def test_the_deadline_extends_while_nodes_keep_finishing(clock):
    wait_until_met(
        lambda: [UnmetCondition(f"node {n}", "a driver", "none") for n in range(int(clock.now // 8), 10)],
        10,
        RetryPolicy(),
    )
    assert clock.now >= 80


def test_a_crash_loop_is_not_progress(clock):
    states = cycle(["Error", "CrashLoopBackOff"])
    with pytest.raises(GateTimeoutError) as raised:
        wait_until_met(lambda: [UnmetCondition("mpsd", "Ready", next(states))], 10, RetryPolicy())
    assert raised.value.unmet[0].subject == "mpsd"
    assert clock.now < 12


def outage(clock, retry_policy, seconds):
    began = clock.now
    clock.sleep(seconds)
    retry_policy.note_failure(began)


def test_an_outage_does_not_use_up_the_deadline(clock):
    retry_policy = RetryPolicy()

    def check():
        if 1 < clock.now < 20:
            outage(clock, retry_policy, 20)
        return [UnmetCondition("mpsd", "Ready", "Pending")] * (clock.now < 29)

    wait_until_met(check, 10, retry_policy)
    assert clock.now >= 29


def test_outages_without_end_are_blamed_on_the_server(clock):
    retry_policy = RetryPolicy()

    def check():
        outage(clock, retry_policy, 5)
        return [UnmetCondition("mpsd", "Ready", "Pending")]

    with pytest.raises(UnreachableError, match="Run again when it is stable"):
        wait_until_met(check, 10, retry_policy)
