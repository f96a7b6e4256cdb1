import json
from itertools import permutations

import pytest

from aliquot.upstream import pins, route
from tests.naming import names


@pytest.fixture
def compare(user):
    def run(*arguments):
        code, out, err = user.run("pins", "compare", "--json", *arguments)
        assert out, err
        result = json.loads(out)
        assert code == {"safe": 0, "disruptive": 1, "blocked": 1, "unknown": 10}[result["verdict"]]
        return result

    def own_set(**versions):
        base = {"format_version": 1, "gpu_operator": "v26.7.2", "driver": "615.71.09"}
        base |= {"kai_scheduler": "v0.18.9", "gpu_fractioning": "v0.1.9"}
        return str(user.folder / user.file(f"{'-'.join(versions.values())}.yml", base | versions))

    run.own_set, run.user = own_set, user
    return run


def consents(result):
    return [each["consent"] for each in result["disruption"]]


def test_the_list_has_every_set_with_its_modes(compare):
    listed = {each["name"]: each for each in json.loads(compare.user.run("pins", "list", "--json")[1])}
    assert [len(each["modes"]) for each in listed.values()][:4] == [2, 3, 4, 4]
    assert listed["2026-06"]["versions"]["kai_scheduler"] == "v0.16.8"
    assert "2026-11  v26.7.2" in compare.user.run("pins")[1]


@pytest.mark.parametrize(
    ("old", "new", "stops"),
    [
        ("v26.3.3", "v26.7.0", ()),
        ("v26.7.0", "v26.7.2", ()),
        ("v25.10.1", "v26.7.2", ("v26.3.3",)),
        ("v26.7.2", "v25.10.1", ("v26.3.3",)),
        ("v25.3.4", "v26.7.0", ("v25.10.1", "v26.3.3")),
        ("v26.3.3", "v26.11.0", ("v26.7.3",)),
    ],
)
def test_the_gpu_operator_stops_at_the_best_release_of_each_line(old, new, stops):
    assert route.stops(old, new) == stops


def test_a_kai_patch_alone_is_safe(compare):
    result = compare(compare.own_set(kai_scheduler="v0.18.7"), "2026-11")
    assert result["verdict"] == "safe"
    assert result["route"] == [
        {"component": "kai_scheduler", "versions": ["v0.18.7", "v0.18.9"], "how": "upgrade"}
    ]


def test_an_enforcer_patch_is_disruptive_and_leaves_issues_behind(compare):
    result = compare("2026-10", "2026-11")
    assert (result["verdict"], consents(result)) == ("disruptive", ["driver_restart", "enforcer_restart"])
    assert names(result["disruption"][0]["what"], "may restart", "stays 615.71.09")
    assert result["known_issues"] == []
    assert any("mpsd is killed" in issue for issue in result["fixed_issues"])


@pytest.mark.parametrize("ends", [("2026-11", "2026-12"), ("2026-12", "2026-11"), ("2026-10", "2026-12")])
def test_the_renamed_dcgm_metrics_are_a_warning_in_both_directions(compare, ends):
    result = compare(*ends)
    assert result["verdict"] == "disruptive"
    assert names(result["known_issues"], "DCGM_FI_DEV_FB_USED", "DCGM_FI_DEV_FB_USED_BYTES")


@pytest.mark.parametrize("exporter", [{"enabled": False}, {"version": "4.6.0-4.8.3-distroless"}])
def test_an_exporter_that_is_off_or_keeps_its_version_renames_nothing(compare, exporter):
    inventory = compare.user.inventory(gpu_operator_values={"dcgmExporter": exporter})
    assert compare("2026-12", "-i", inventory, "--cluster", "prod")["known_issues"] == []


def test_a_driver_in_the_values_is_shown_to_hold_the_new_pins_back(compare):
    inventory = compare.user.inventory(gpu_operator_values={"driver": {"version": "615.71.09"}})
    result = compare("2026-12", "-i", inventory, "--cluster", "prod")
    assert names(result["overrides"], "driver.version", "615.71.09", "620.70.06")


def test_kai_0_19_is_a_known_line(compare):
    result = compare("2026-11", compare.own_set(kai_scheduler="v0.19.0"))
    assert result["verdict"] == "safe"
    assert names([each["key"] for each in result["changed_defaults"]], "gpu-fraction.limit")
    assert compare.user.problems(kai_scheduler_version="v0.19.0") == []
    assert "the 0.19 line" in compare.user.only_problem(kai_scheduler_version="v0.19.4")


def test_the_way_back_reinstalls_kai_and_reverses_the_defaults(compare):
    there, back = compare("2026-08", "2026-10"), compare("2026-10", "2026-08", "--mode", "HamiCore")
    assert "kai_downgrade" in consents(back)
    assert "kai_downgrade" not in consents(there)
    flips = [
        (each["before"], each["after"])
        for result in (there, back)
        for each in result["changed_defaults"]
        if each["key"] == "the sharing mode"
    ]
    assert flips == [("Disabled", "NonMemoryEnforced"), ("NonMemoryEnforced", "Disabled")]


def test_a_mode_change_removes_the_old_enforcer_last(compare):
    result = compare("2026-08", "2026-10", "--to-mode", "NvFractions")
    assert "mode_change" in consents(result)
    assert [(leg["component"], leg["how"]) for leg in result["route"]][-3:] == [
        ("gpu_fractioning", "install"),
        ("kai_scheduler", "upgrade"),
        ("hami_isolator", "remove"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ({}, {"kai_scheduler": "v0.20.1"}, ["v0.20.1", "retracted"]),
        ({}, {"driver": "595.91.07"}, ["615", "595.91.07"]),
        ({"gpu_operator": "v24.9.2"}, {}, ["v24.9.2", "v26.7.2"]),
    ],
)
def test_what_site_would_refuse_is_blocked(compare, old, new, cause):
    result = compare(
        compare.own_set(**old) if old else "2026-11", compare.own_set(**new) if new else "2026-11"
    )
    assert result["verdict"] == "blocked"
    assert names(result["blockers"], *cause), result["blockers"]


def test_a_set_without_the_mode_is_blocked(compare):
    assert names(compare("2026-11", "2026-08")["blockers"][0], "NvFractions", "2026-10")


def test_an_unknown_version_is_never_safe(compare):
    result = compare("2026-11", compare.own_set(kai_scheduler="v0.18.12"))
    assert result["verdict"] == "unknown"
    assert "KAI Scheduler v0.18.12" in result["unknowns"][0]


def test_a_cluster_s_own_settings_decide(compare):
    """With a host driver nothing restarts, but a retired value that it sets would be dropped unseen."""
    settings = {
        "pins": "2026-06",
        "sharing_mode": "Disabled",
        "gpu_operator_values": {"driver": {"enabled": False}},
    }
    target = ("2026-08", "--cluster", "prod", "-i")
    assert compare(*target, compare.user.inventory(**settings))["verdict"] == "safe"
    values = {"admission": {"certSecretName": "ours"}}
    result = compare(*target, compare.user.inventory(**settings, kai_scheduler_values=values))
    assert result["verdict"] == "unknown"
    assert [each["key"] for each in result["retired_values"] if each["set_in"]] == [
        "admission.certSecretName"
    ]


@pytest.mark.parametrize(("old", "new"), list(permutations(pins.shipped(), 2)))
def test_every_pair_of_shipped_sets_has_a_known_route(compare, old, new):
    result = compare(old, new, "--mode", "NonMemoryEnforced")
    before, after = (pins.shipped()[name] for name in (old, new))
    is_gentle = old < new and (before.driver, before.charts["gpu_operator"]) == (
        after.driver,
        after.charts["gpu_operator"],
    )
    assert result["verdict"] == ("safe" if is_gentle else "disruptive")


@pytest.mark.parametrize(("old", "new"), [("2026-06", "2026-11"), ("2026-11", "2026-06")])
def test_the_text_opens_with_the_verdict(user, old, new):
    code, out, _ = user.run("pins", "compare", old, new, "--mode", "NonMemoryEnforced")
    assert (code, out.splitlines()[0].split()[-1]) == (1, "DISRUPTIVE")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["2026-11"], "name two pin sets"), (["2026-11", "2026-09"], "2026-09")],
)
def test_bad_usage_is_named(compare, arguments, cause):
    code, _, err = compare.user.run("pins", "compare", *arguments)
    assert (code, cause in err) == (2, True)
