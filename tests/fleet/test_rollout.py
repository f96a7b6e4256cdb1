"""A rollout decides from the results of site.yml and the suite, which these tests make up."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import yaml

from aliquot.cli import main
from aliquot.fleet import conformance, rollout
from aliquot.launch.playbook import HostResult, PlaybookResult
from tests.naming import names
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
    fleet = SimpleNamespace(
        waves=dict(WAVES), sites={}, reports={}, converged=[], tested=[], checked=[], variables={}
    )
    fleet.now, fleet.slept, fleet.while_asleep = datetime(2026, 1, 1, tzinfo=UTC), [], lambda: None

    def sleep(seconds):
        fleet.slept.append(seconds)
        fleet.now += timedelta(seconds=seconds)
        fleet.while_asleep()

    def run_playbook(inventory, hosts, *flags, **_):
        results = {name: HostResult(False, all(name not in run for run in fleet.converged)) for name in hosts}
        (fleet.checked if "--check" in flags else fleet.converged).append(hosts)
        return PlaybookResult(0, "", {name: fleet.sites.get(name, results[name]) for name in hosts})

    def run_suite(target, folder, selection, **_):
        assert (selection.profile, folder) == ("smoke", tmp_path / "out" / target.cluster)
        fleet.tested.append(target.cluster)
        found = fleet.reports.get(target.cluster, report(target.cluster))
        (folder / "report.json").write_text(json.dumps(found))
        return found

    def roll_out(*flags):
        hosts = {
            name: offline(aliquot_wave=wave, **fleet.variables.get(name, {}))
            for name, wave in fleet.waves.items()
        }
        code = main(
            [
                "rollout",
                "-i",
                inventory(tmp_path, hosts),
                f"--report-dir={tmp_path / 'out'}",
                "--json",
                *flags,
            ]
        )
        out, fleet.err = capsys.readouterr()
        if not out:
            return code, {}
        fleet.printed = printed = json.loads(out)
        assert printed["halted"] == (code != 0 and "--check" not in flags)
        fleet.details = {each["cluster"]: each["detail"] for each in printed["clusters"]}
        return code, {each["cluster"]: (each["state"], each["changed"]) for each in printed["clusters"]}

    monkeypatch.setattr(rollout, "run_playbook", run_playbook)
    monkeypatch.setattr(conformance, "run_suite", run_suite)
    monkeypatch.setattr(rollout, "time", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(rollout, "_now", lambda: fleet.now)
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


def states(result):
    return result[0], [state for state, _ in result[1].values()]


def test_check_plans_every_wave_past_one_that_would_fail_and_changes_nothing(fleet, tmp_path):
    fleet.sites["canary"] = HostResult(True, message="refused")
    assert states(fleet.roll_out("--check", "--soak=1h")) == (1, ["failed", "planned", "planned"])
    assert fleet.checked == [["canary"], ["second"], ["last"]]
    assert (fleet.converged, fleet.tested, fleet.slept, (tmp_path / "out").exists()) == ([], [], [], False)


def test_check_prints_the_real_plan_with_the_consent_that_it_needs(memory, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("ANSIBLE_HOME", str(tmp_path / "ansible"))
    memory.install().add_tenant("trainer", fraction="0.5")
    with memory.writing_nothing():
        assert main(["rollout", "-i", str(memory.declare(sharing_mode="HamiCore")), "--check"]) == 0
    out = capsys.readouterr().out
    assert names(out, "lab", "planned", "would change")
    assert names(out, "aliquot_allow", "mode_change", "HamiCore")


def test_each_wave_but_the_last_soaks_and_is_tested_again(fleet):
    assert states(fleet.roll_out("--soak=1h")) == (0, ["done"] * 3)
    assert (fleet.slept, fleet.tested) == ([3600] * 2, ["canary", "canary", "second", "second", "last"])


def test_a_wave_that_breaks_while_it_soaks_halts_the_rollout_and_soaks_anew(fleet):
    fleet.while_asleep = lambda: fleet.reports.update(canary=report("canary", "failed"))
    assert states(fleet.roll_out("--soak=1h")) == (1, ["violated", "not_started", "not_started"])

    fleet.reports, fleet.while_asleep = {}, lambda: None
    assert states(fleet.roll_out("--soak=1h", "--resume")) == (0, ["done"] * 3)
    assert (fleet.converged[:2], fleet.slept) == ([["canary"]] * 2, [3600] * 3)


def test_a_pause_ends_each_run_after_one_wave_and_counts_towards_the_soak(fleet):
    flags = "--pause", "--resume", "--soak=1h"
    for done in (1, 2, 3):
        assert states(fleet.roll_out(*flags)) == (0, ["done"] * done + ["not_started"] * (3 - done))
        assert fleet.printed["paused"] == (done < 3)
        fleet.now += timedelta(minutes=45)
    assert (fleet.converged, fleet.slept) == ([["canary"], ["second"], ["last"]], [900, 900])
    assert fleet.tested == ["canary", "canary", "second", "second", "last"]


def test_an_interrupted_soak_is_not_skipped(fleet):
    def interrupt():
        fleet.now -= timedelta(minutes=50)
        fleet.while_asleep = lambda: None
        raise KeyboardInterrupt

    fleet.while_asleep = interrupt
    assert fleet.roll_out("--soak=1h") == (130, {})
    assert states(fleet.roll_out("--soak=1h", "--resume")) == (0, ["done"] * 3)
    assert fleet.slept == [3600, 3000, 3600]


def test_resuming_does_not_build_on_a_wave_that_has_broken_since(fleet):
    fleet.roll_out("--pause")
    fleet.reports["canary"] = report("canary", "failed")
    assert states(fleet.roll_out("--resume")) == (1, ["violated", "not_started", "not_started"])
    assert fleet.converged == [["canary"]]


def test_resuming_runs_again_only_the_clusters_whose_declared_state_has_changed(fleet):
    fleet.roll_out()
    fleet.variables = {
        "canary": {"aliquot_allow": {"mode_change": "Disabled"}},
        "second": {"aliquot_kai_scheduler_values": {"global": {"jsonLog": True}}},
    }
    assert states(fleet.roll_out("--resume")) == (0, ["done"] * 3)
    assert fleet.converged[3:] == [["second"]]
    assert [each["resumed"] for each in fleet.printed["clusters"]] == [True, False, True]


@pytest.mark.parametrize("plan", [HostResult(False, 1), HostResult(True, message="a gate is shut")])
def test_resuming_rolls_out_again_a_cluster_that_was_changed_by_hand_before_any_later_wave(fleet, plan):
    fleet.waves["fourth"] = 2
    for _ in range(3):
        fleet.roll_out("--pause", "--resume")
    fleet.sites["canary"] = plan

    code, _ = fleet.roll_out("--resume")

    assert fleet.checked[-1] == ["canary", "second", "fourth"]
    assert [each["resumed"] for each in fleet.printed["clusters"]] == [False, True, True, False]
    assert (code, fleet.converged[3:]) == ((1, [["canary"]]) if plan.failed else (0, [["canary"], ["last"]]))


def test_resuming_a_finished_rollout_does_not_pass_on_its_old_reports(fleet):
    fleet.roll_out()
    fleet.reports["second"] = report("second", "failed")
    assert states(fleet.roll_out("--resume")) == (1, ["done", "violated", "done"])
    assert fleet.converged[3:] == []

    fleet.reports.clear()
    assert states(fleet.roll_out("--resume")) == (0, ["done"] * 3)
    assert fleet.converged[3:] == [["second"]]


def test_a_paused_wave_soaks_and_is_tested_again_even_if_the_next_one_has_nothing_to_do(fleet):
    fleet.roll_out()
    fleet.now += timedelta(days=1)
    change = {"aliquot_kai_scheduler_values": {"global": {"jsonLog": True}}}
    fleet.variables = {"canary": change, "last": change}
    fleet.roll_out("--resume", "--pause")

    fleet.while_asleep = lambda: fleet.reports.update(canary=report("canary", "failed"))
    assert states(fleet.roll_out("--resume", "--soak=1h")) == (1, ["violated", "done", "not_started"])
    assert (fleet.converged[3:], fleet.slept) == ([["canary"]], [3600])


def test_the_fleets_page_has_every_cluster_and_calls_none_conformant_that_was_not_tested(fleet, tmp_path):
    fleet.roll_out()
    fleet.sites["second"] = HostResult(True, message="no consent")
    fleet.roll_out()

    stored = json.loads((tmp_path / "out/fleet.json").read_text())
    verdicts = {each["cluster"]: each["verdict"] for each in stored["clusters"]}
    assert verdicts == {"canary": "conformant", "second": "incomplete", "last": "incomplete"}
    page = (tmp_path / "out/index.html").read_text()
    assert names(page, "Wave 1", "second", "failed")
    assert "no consent" in page
    tracks = json.loads((tmp_path / "out/history.json").read_text())["tracks"]
    assert {run["verdict"] for track in tracks for run in track["runs"]} == {"conformant"}


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format_version": 2}', '{"format_version": 1, "clusters": {"a": {}}}']
)
def test_damaged_checkpoints_are_refused_only_for_resuming(fleet, tmp_path, text):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/rollout.json").write_text(text)
    assert (fleet.roll_out("--resume"), fleet.converged, "rollout.json" in fleet.err) == ((2, {}), [], True)
    assert fleet.roll_out()[0] == 0


@pytest.mark.parametrize("soak", ["30", "", "-1h", "999999w"])
def test_a_bad_soak_time_is_refused_before_the_first_wave(fleet, soak):
    assert (fleet.roll_out(f"--soak={soak}"), fleet.converged, "--soak" in fleet.err) == ((2, {}), [], True)


def test_text_from_a_cluster_does_not_steer_the_terminal(fleet):
    fleet.reports["canary"] = found = report("canary", "failed")
    for check in found["checks"]:
        check["message"] = "a tenant wrote \x1b[2J"
    fleet.roll_out()
    assert ("a tenant wrote" in fleet.err, "\x1b" in fleet.err) == (True, False)
