"""The gates' loop, on a clock that only sleeping moves."""

from itertools import count, cycle

import pytest

from aliquot.gates import waiting
from aliquot.gates.waiting import StuckError, Unmet, wait_until_met
from aliquot.kube import ApiError, UnreachableError


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(waiting, "time", fake := Clock())
    return fake


def test_the_deadline_extends_while_nodes_keep_finishing(clock):
    wait_until_met(
        lambda: [Unmet(f"node {n}", "a driver", "none") for n in range(int(clock.now // 8), 10)], 10
    )
    assert clock.now >= 80


def test_a_crash_loop_is_not_progress(clock):
    states = cycle(["Error", "CrashLoopBackOff"])
    with pytest.raises(StuckError) as raised:
        wait_until_met(lambda: [Unmet("mpsd", "Ready", next(states))], 10)
    assert raised.value.unmet[0].subject == "mpsd"
    assert clock.now < 12


def test_a_short_outage_is_ridden_out_and_a_long_one_is_reported(clock):
    def away_for(looks):
        attempts = count()

        def look():
            if next(attempts) < looks:
                raise UnreachableError("away")
            return []

        return look

    wait_until_met(away_for(20), 600)
    with pytest.raises(UnreachableError):
        wait_until_met(away_for(1000), 600)


def test_a_refusal_is_not_waited_out(clock):
    def look():
        raise ApiError("GET /api/v1/nodes", 403, "Forbidden", "nodes is forbidden")

    with pytest.raises(ApiError):
        wait_until_met(look, 600)
    assert clock.now == 0
