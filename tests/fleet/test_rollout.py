"""A rollout decides from the results of site.yml and the suite, which these tests make up."""

import json
from types import SimpleNamespace

import pytest
import yaml

from aliquot.cli import main
from aliquot.fleet import conformance, rollout
from aliquot.launch.playbook import HostResult, PlaybookResult
from tests.reports.support import report, unreachable

WAVES = {"last": None, "canary": 0, "second": 1}


def inventory(folder, hosts, **groups):
    path = folder / "fleet.yml"
    path.write_text(yaml.safe_dump({"gpu_clusters": {"hosts": hosts}, **groups}, sort_keys=False))
    return str(path)


def offline(**variables):
    return {
        "aliquot_context": "nowhere",
        "aliquot_pins": "2026-11",
        "aliquot_sharing_mode": "Disabled",
    } | variables


def test_the_lowest_wave_goes_first_and_a_cluster_with_none_last(tmp_path, capsys):
    hosts = {name: offline(aliquot_wave=wave) for name, wave in WAVES.items()}
    assert main(["rollout", "-i", inventory(tmp_path, hosts), "--list"]) == 0
    assert capsys.readouterr().out.splitlines() == ["wave 0  canary", "wave 1  second", "wave 2  last"]


def test_an_error_in_a_late_wave_stops_the_first_from_starting(tmp_path, capsys):
    hosts = {"canary": offline(aliquot_wave=0), "last": offline(aliquot_wave="late")}
    assert main(["rollout", "-i", inventory(tmp_path, hosts), f"--report-dir={tmp_path / 'out'}"]) == 2
    assert "aliquot_wave: expected a whole number" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_group_named_like_a_cluster_is_refused(tmp_path, capsys):
    hosts = {"canary": offline(aliquot_wave=0), "last": offline()}
    assert (
        main(["rollout", "-i", inventory(tmp_path, hosts, canary={"hosts": {"last": None}}), "--list"]) == 2
    )
    assert "names both a cluster and a group" in capsys.readouterr().err


@pytest.fixture
def fleet(tmp_path, capsys, monkeypatch):
    """Three clusters. A cluster changes on its first run and conforms, unless the test says otherwise."""
    fleet = SimpleNamespace(waves=dict(WAVES), sites={}, reports={}, converged=[], tested=[])

    def run_playbook(inventory, hosts, **_):
        results = {name: HostResult(False, all(name not in run for run in fleet.converged)) for name in hosts}
        fleet.converged.append(hosts)
        return PlaybookResult(0, "", {name: fleet.sites.get(name, results[name]) for name in hosts})

    def run_suite(target, folder, selection, **_):
        assert (selection.profile, folder) == ("smoke", tmp_path / "out" / target.cluster)
        fleet.tested.append(target.cluster)
        return fleet.reports.get(target.cluster, report(target.cluster))

    def roll_out():
        path = inventory(tmp_path, {name: offline(aliquot_wave=wave) for name, wave in fleet.waves.items()})
        code = main(["rollout", "-i", path, f"--report-dir={tmp_path / 'out'}", "--json"])
        printed = json.loads(capsys.readouterr().out)
        assert printed["halted"] == (code != 0)
        fleet.details = {each["cluster"]: each["detail"] for each in printed["clusters"]}
        return code, {each["cluster"]: (each["state"], each["changed"]) for each in printed["clusters"]}

    monkeypatch.setattr(rollout, "run_playbook", run_playbook)
    monkeypatch.setattr(conformance, "run_suite", run_suite)
    fleet.roll_out = roll_out
    return fleet


@pytest.mark.parametrize(
    ("found", "code", "state"),
    [(report("second", "failed"), 1, "violated"), (unreachable("second"), 10, "incomplete")],
)
def test_a_wave_that_does_not_conform_leaves_the_next_untouched_and_a_rerun_resumes(
    fleet, found, code, state
):
    fleet.reports["second"] = found
    assert fleet.roll_out() == (
        code,
        {"canary": ("done", True), "second": (state, True), "last": ("not_started", False)},
    )
    assert (fleet.converged, fleet.tested) == ([["canary"], ["second"]], ["canary", "second"])

    fleet.reports.clear()
    assert fleet.roll_out() == (
        0,
        {"canary": ("done", False), "second": ("done", False), "last": ("done", True)},
    )
    assert fleet.tested[2:] == ["canary", "second", "last"]


def test_a_cluster_that_fails_is_not_tested_but_the_rest_of_its_wave_is(fleet):
    fleet.waves["second"] = 0
    fleet.sites["canary"] = HostResult(True, message="no consent")
    code, states = fleet.roll_out()
    assert (code, [state for state, _ in states.values()]) == (1, ["failed", "done", "not_started"])
    assert (fleet.converged, fleet.tested) == ([["canary", "second"]], ["second"])
    assert fleet.details["canary"] == "no consent"
