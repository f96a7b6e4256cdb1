"""Three clusters in three waves."""

import json
from contextlib import ExitStack

import pytest
import yaml

from aliquot.cli import main
from tests.deploy.support import running_site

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
    assert capsys.readouterr().out.split() == [
        "wave",
        "0",
        "canary",
        "wave",
        "1",
        "second",
        "wave",
        "2",
        "last",
    ]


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


@pytest.mark.slow
def test_a_broken_second_wave_leaves_the_third_untouched_and_a_rerun_resumes(tmp_path, capsys):
    with ExitStack() as labs:
        sites = {name: labs.enter_context(running_site(tmp_path / name)) for name in WAVES}
        hosts = {name: sites[name].base | {"aliquot_wave": wave} for name, wave in WAVES.items()}

        def roll_out():
            code = main(
                ["rollout", "-i", inventory(tmp_path, hosts), f"--report-dir={tmp_path / 'out'}", "--json"]
            )
            clusters = json.loads(capsys.readouterr().out)["clusters"]
            return code, [(each["cluster"], each["state"], each["changed"]) for each in clusters]

        sites["second"].lab.inject("memory-hook-skipped")
        with sites["last"].writing_nothing():
            halted = roll_out()
        assert halted == (
            1,
            [("canary", "done", True), ("second", "violated", True), ("last", "not_started", False)],
        )

        sites["second"].lab.clear_faults()
        hosts["last"]["aliquot_wave"] = 1  # one play, in which one cluster has work and the other has none
        assert roll_out() == (
            0,
            [("canary", "done", False), ("last", "done", True), ("second", "done", False)],
        )
        assert json.loads((tmp_path / "out/last/report.json").read_text())["scope"]["enforcement_proved"]
