"""The checks that measure a neighbour's cost, on real probe processes, and their place outside the verdict."""

import pytest

from aliquot.model.finding import Finding
from aliquot.suite.gpu import throughput
from aliquot.suite.gpu.throughput import Throughput
from aliquot.suite.outcomes import CheckResult, Outcome
from conformance.isolation import test_neighbour_cost as checks
from tests.naming import names
from tests.suite.local_node import BusyNode, local

TIME_SLICING = checks.test_the_cost_of_a_neighbour_in_time_slicing
SM_SHARING = checks.test_the_cost_of_a_neighbour_in_sm_sharing


@pytest.fixture
def as_if_real(monkeypatch):
    """Have the checks take the stand-in for a real card, and measure it briefly."""
    monkeypatch.setattr(checks, "is_simulated_device", lambda _: False)
    monkeypatch.setattr(checks, "has_sm_sharing_tenant", lambda _: False)
    monkeypatch.setattr(throughput, "MEASURED_MS", 0)


def follow(card, on_step=lambda _: None):
    """Return a list that gets each of the card's later steps, as its pod and its name."""
    seen = []
    for name, pod in (("a", card.a), ("b", card.b)):

        def step(text, name=name, real=pod.step):
            seen.append(f"{name} {text.partition(':')[0]}")
            on_step(seen[-1])
            return real(text)

        pod.step = step
    return seen


@pytest.mark.parametrize(
    ("check", "mode", "compute_mode"),
    [(TIME_SLICING, "HamiCore", "time-slicing"), (SM_SHARING, "NvFractions", "sm-sharing")],
)
def test_each_mode_gets_a_figure_for_each_size_of_kernel(tmp_path, as_if_real, check, mode, compute_mode):
    with local(tmp_path, mode) as node:
        result = node.run(check)
        asked = [compute_mode in each.annotations.values() for each in node._probe_specs.values()]

    assert (result.outcome, result.evidence["compute_mode"]) == ("passed", compute_mode)
    assert asked == [check is SM_SHARING] * 2
    large, small = (result.evidence["throughput"][size]["kept_percent"] for size in ("large", "small"))
    assert min(large, small) > 0
    assert names(result.message, compute_mode, "large", "small")


def test_the_neighbour_is_busy_during_the_second_of_three_measurements(tmp_path, as_if_real):
    with local(tmp_path) as node:
        seen = follow(node.halves())
        node.run(TIME_SLICING)
    assert seen[:10] == ["a throughput", "b busy", "a throughput", "b rest", "a throughput"] * 2


@pytest.mark.parametrize(
    ("rates", "kept", "is_steady"), [((100, 50, 100), 50, True), ((120, 25, 80), 25, False)]
)
def test_the_figure_is_held_against_both_measurements_alone(rates, kept, is_steady):
    evidence = Throughput(*rates).evidence
    assert (evidence["kept_percent"], evidence["steady"]) == (kept, is_steady)


def test_a_simulated_card_gives_no_figure_and_runs_no_measurement(tmp_path):
    with local(tmp_path) as node:
        seen = follow(node.halves())
        result = node.run(TIME_SLICING)
    assert (result.outcome, result.evidence, seen) == ("not_applicable", {}, ["a free", "b free"])


def test_no_probe_starts_on_a_card_with_a_tenant(tmp_path, as_if_real):
    with local(tmp_path, kind=BusyNode) as node:
        result = node.run(TIME_SLICING)
        assert (node.steps, node.probes, result.evidence) == ([], [], {})


def test_no_probe_starts_where_a_tenant_uses_the_mps_server(tmp_path, as_if_real, monkeypatch):
    monkeypatch.setattr(checks, "has_sm_sharing_tenant", lambda _: True)
    with local(tmp_path) as node:
        assert (node.run(SM_SHARING).outcome, node.probes) == ("not_applicable", [])


def test_a_tenant_that_joins_stops_the_measurement_and_voids_its_figure(tmp_path, as_if_real):
    with local(tmp_path) as node:
        seen = follow(node.halves(), lambda step: step == "b busy" and node.group.tenants.append("ml/late"))
        result = node.run(TIME_SLICING)
    assert (seen.count("b busy"), seen.count("b rest"), result.evidence) == (1, 1, {})


def test_a_neighbour_that_dies_leaves_no_figure(tmp_path, as_if_real):
    with local(tmp_path) as node:
        card = node.halves()
        seen = follow(card, lambda _: len(seen) == 3 and card.b.kill())
        result = node.run(TIME_SLICING)
    assert (result.outcome, result.evidence) == ("untested", {})


@pytest.mark.parametrize("outcome", [Outcome.FAILED, Outcome.UNTESTED])
def test_a_measurement_that_could_not_be_made_is_not_applicable_and_hides_no_other(outcome):
    def unmeasured():
        return CheckResult(outcome, "the probe ended. Look.", finding=Finding("the probe ended", "Look."))

    alone, mixed = unmeasured(), unmeasured()
    mixed.nodes = {"gpu-1": unmeasured(), "gpu-2": CheckResult(Outcome.PASSED, "50%")}

    alone.excuse()
    mixed.excuse()

    assert (alone.outcome, alone.finding, "the probe ended" in alone.message) == (
        "not_applicable",
        None,
        True,
    )
    assert (mixed.outcome, mixed.message, mixed.nodes["gpu-1"].outcome) == ("passed", "50%", "not_applicable")
