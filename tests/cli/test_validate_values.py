"""`aliquot validate` on Helm values and queues that Helm and KAI would take without a word."""

import random

import pytest
import yaml

from aliquot.deploy.preflight.rules import check_offline
from aliquot.deploy.preflight.unread_values import listed_keys
from aliquot.inventory.variables import read_spec, spec_of
from aliquot.model.problems import Problems
from aliquot.upstream import compatibility, pins
from aliquot.upstream.chart_keys import key_list
from aliquot.upstream.platforms import NODE_IMAGES, PLATFORMS
from aliquot.util.trees import leaves, unflatten
from aliquot.values.compose import values_for
from aliquot.values.wiring import derive, on_platform
from tests.naming import names

OPERATOR = {"mig": {"strategy": "mixed"}, "dcgm": {"enabled": True}}
TEXT = yaml.safe_dump(OPERATOR)
QUARTERS = {"resources": [{"name": "nvidia.com/gpu", "replicas": 4}]}


def manifest(kind, **body):
    return {"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "nvidia"}, **body}


def in_a_file(user, component, values, **variables):
    return user.problems(**{f"{component}_values_files": [user.file("values.yml", values)]}, **variables)


def profiles(default=None, **by_name):
    data = {name: yaml.safe_dump(each) if isinstance(each, dict) else each for name, each in by_name.items()}
    config = {"create": True, "name": "ours", "data": data} | ({"default": default} if default else {})
    return {"devicePlugin": {"config": config}}


def slicing(**options):
    return {"version": "v1", "sharing": {"timeSlicing": QUARTERS | options}}


@pytest.mark.parametrize(
    ("values", "place"),
    [
        (manifest("HelmRelease", spec={"interval": "5m", "values": OPERATOR}), "spec.values"),
        (manifest("Application", spec={"source": {"helm": {"values": TEXT}}}), "spec.source.helm.values"),
        (
            manifest(
                "ApplicationSet",
                spec={"template": {"spec": {"sources": [{"helm": {"valuesObject": OPERATOR}}]}}},
            ),
            "spec.template.spec.sources[0].helm.valuesObject",
        ),
        (manifest("HelmChartConfig", spec={"valuesContent": TEXT}), "spec.valuesContent"),
        (manifest("ConfigMap", data={"values.yaml": TEXT}), "data.values.yaml"),
        (manifest("ClusterPolicy", spec=OPERATOR), "spec"),
        (manifest("Kustomization", helmCharts=[{"valuesInline": OPERATOR}]), "helmCharts[0].valuesInline"),
        (manifest("HelmRelease", spec={"valuesFrom": [{"kind": "Secret"}]}), "HelmRelease"),
        ({"gpu-operator": OPERATOR}, "gpu-operator"),
        ({"an-alias": OPERATOR | {"enabled": True}, "mig": {"strategy": "single"}}, "an-alias"),
        ({"helm": {"values": OPERATOR}}, "helm.values"),
        ({"aliquot_gpu_operator_values": OPERATOR}, "aliquot_gpu_operator_values"),
    ],
)
def test_values_inside_something_else_get_one_warning_that_says_where_they_are(user, values, place):
    (problem,) = in_a_file(user, "gpu_operator", values)
    assert problem.startswith("warning: [charts]")
    assert names(problem, "values.yml")
    assert f" {place} " in problem.replace(":", " ")


@pytest.mark.parametrize(
    ("component", "values", "pin_set", "named"),
    [
        (
            "kai_scheduler",
            {"global": {"resourceReservation": {"runtimeClassName": "x"}}},
            "2026-12",
            ["binder.runtimeClassName"],
        ),
        ("kai_scheduler", {"scheduler": {"placementStratgy": "spread"}}, "2026-08", ["placementStrategy"]),
        (
            "kai_scheduler",
            {"global": {"placementStrategy": "spread"}},
            "2026-08",
            ["scheduler.placementStrategy"],
        ),
        ("kai_scheduler", {"global": {"fips": True}}, "2026-12", ["retired", "v0.18.0", "global.fipsMode"]),
        ("kai_scheduler", {"openshift": False}, "2026-06", ["v0.16.8", "openshift"]),
        (
            "kai_scheduler",
            {"gpu-fractioning": {"replicaCount": 2}},
            "2026-12",
            ["aliquot_gpu_fractioning_values"],
        ),
        ("kai_scheduler", OPERATOR, "2026-12", ["aliquot_gpu_operator_values"]),
        ("gpu_operator", {"mig.strategy": "mixed"}, "2026-12", ["mig.strategy", "--set"]),
        ("gpu_operator", {"migManager": False}, "2026-12", ["mapping", "migManager"]),
        ("gpu_operator", {"node-feature-discovery": {"workers": {}}}, "2026-12", ["workers", "worker"]),
        ("gpu_fractioning", {"mpsd": {"resources": {"limits": {}}}}, "2026-10", ["v0.1.8", "mpsd.resources"]),
        ("hami_isolator", {"monitor": {"enable": True}}, "2026-12", ["monitor.enable", "enabled"]),
    ],
)
def test_a_key_that_the_pinned_chart_does_not_read_is_a_warning(user, component, values, pin_set, named):
    mode = {"gpu_fractioning": "NvFractions", "hami_isolator": "HamiCore"}.get(component, "NonMemoryEnforced")
    found = in_a_file(
        user, component, values, pins=pin_set, sharing_mode=mode, waive={"known-bad-version": "x"}
    )
    assert (len(found), found[0].split(":")[0], names(found, *named)) == (1, "warning", True), found


@pytest.mark.parametrize(("pin_set", "is_exact"), [("2026-08", True), ("2026-12", False)])
def test_a_warning_says_if_the_pinned_chart_itself_was_not_read(user, pin_set, is_exact):
    problem = user.only_problem(pins=pin_set, sharing_mode="Disabled", gpu_operator_values={"novel": 1})
    assert ("judged by the chart v26.7.0" not in problem) == is_exact


def test_a_flood_of_unknown_keys_is_cut_short(user):
    assert len(user.problems(kai_scheduler_values={f"key{number}": 1 for number in range(500)})) == 11


def test_values_that_the_charts_read_get_no_warning(user):
    operator = OPERATOR | {
        "operator": {"nodeSelector": {"a.b/c": "d"}},
        "driver": {"rdma": {"enabled": True}},
    }
    operator |= profiles(quarters=slicing(renameByDefault=True) | {"flags": {"MIGStrategy": "none"}})
    kai = {
        "binder": {"plugins": {"any": {"priority": 1}}, "runtimeClassName": "nvidia"},
        "global": {"tag": ""},
    }
    assert user.problems(gpu_operator_values=operator, kai_scheduler_values=kai) == []


@pytest.mark.parametrize("pin_set", pins.shipped().values(), ids=lambda each: each.name)
def test_the_lists_have_every_key_that_aliquot_sets(pin_set, tmp_path):
    pool = {"name": "a", "kind": "fractional", "taints": [{"key": "gpu"}], "autoscaled": True}
    given = {
        "context": "a",
        "pins": pin_set.name,
        "registry": "example.com",
        "pull_secrets": ["a"],
        "pools": [pool],
    }
    unknown = set()
    for mode in pin_set.modes:
        declared = spec_of(
            "a", {f"aliquot_{k}": v for k, v in (given | {"sharing_mode": mode.value}).items()}, tmp_path
        )
        for spec, image in (
            (on_platform(declared, each), image) for each in PLATFORMS for image in NODE_IMAGES
        ):
            for each in spec.stack:
                keys = listed_keys(each.name, each.version)
                paths = (path for path, _ in leaves(values_for(each.name, spec, derive(spec, image))))
                unknown |= {(each.name, path) for path in paths if keys.first_unknown(path)}
    assert unknown == set()


JUNK = [
    None,
    "",
    "text",
    "a: [",
    0,
    1.5,
    True,
    [],
    [1],
    [{"name": 1}],
    {},
    {"x": {"y": 1}},
    {"x": "sharing: 1"},
]


@pytest.mark.parametrize("component", ["gpu_operator", "gpu_fractioning", "kai_scheduler"])
def test_a_value_of_any_type_at_any_key_gets_an_answer_and_no_traceback(component, tmp_path):
    pools = [
        {"name": "a", "kind": "fractional"},
        {"name": "b", "kind": "time_sliced", "replicas": 2, "selector": {"a": "b"}},
    ]
    base = {
        "aliquot_context": "a",
        "aliquot_pins": "2026-12",
        "aliquot_sharing_mode": "NvFractions",
        "aliquot_pools": pools,
    }
    chance, judged = random.Random(1), 0
    paths = sorted(key_list(component, pins.shipped()["2026-12"].charts[component]).paths)
    for path in chance.sample(paths, 40):
        for junk in chance.sample(JUNK, 2):
            problems = Problems("a")
            if spec := read_spec(
                base | {f"aliquot_{component}_values": unflatten({path: junk})}, tmp_path, problems
            ):
                check_offline(spec, problems)
                judged += 1
    assert judged > 50


def test_every_known_version_has_a_list():
    for name in pins.shipped()["2026-12"].charts:
        assert all(len(key_list(name, version).paths) > 50 for version in compatibility.KNOWN_VERSIONS[name])


@pytest.mark.parametrize(
    ("component", "values", "named"),
    [
        (
            "gpu_operator",
            {"driver": {"version": "615.71.10"}},
            ["615.71.10", "615.71.09", "aliquot_driver_version"],
        ),
        ("gpu_operator", {"driver": {"version": "sha256:" + "a" * 64}}, ["driver.version", "615.71.09"]),
        ("gpu_operator", {"driver": {"version": None}}, ["driver.version", "615.71.09"]),
        ("gpu_operator", {"validator": {"version": "v26.7.1"}}, ["validator.version", "v26.7.2"]),
        ("gpu_operator", {"toolkit": {"version": "v1.20.1-ubi9"}}, ["toolkit.version", "v26.7.2"]),
        ("gpu_operator", {"node-feature-discovery": {"image": {"tag": "v0.18.2"}}}, ["v0.18.2"]),
        (
            "kai_scheduler",
            {"global": {"tag": "v0.13.2"}},
            ["global.tag", "v0.18.9", "NvFractions", "v0.18.0"],
        ),
        ("kai_scheduler", {"binder": {"resourceReservationImage": {"tag": "fix-1"}}}, ["fix-1", "v0.18.9"]),
        ("gpu_fractioning", {"images": {"mpsd": {"tag": "v0.1.8"}}}, ["images.mpsd.tag", "v0.1.9"]),
        ("hami_isolator", {"image": {"tag": "latest"}}, ["image.tag", "1.1.0-chart"]),
    ],
)
def test_a_value_that_beats_a_pin_is_a_warning_that_can_be_waived(user, component, values, named):
    mode = "HamiCore" if component == "hami_isolator" else "NvFractions"
    (problem,) = in_a_file(user, component, values, sharing_mode=mode)
    assert problem.startswith("warning: [pin-override]")
    assert names(problem, "values.yml", *named)
    assert in_a_file(user, component, values, sharing_mode=mode, waive={"pin-override": "our build"}) == []


@pytest.mark.parametrize(
    "variables",
    [
        {"gpu_operator_values": {"driver": {"version": "615.71.09"}}},
        {"gpu_operator_values": {"driver": {"version": "615", "usePrecompiled": True}}},
        {"gpu_operator_values": {"driver": {"version": "620.70.06"}}, "driver_version": "620.70.06"},
        {"gpu_operator_values": {"driver": {"version": "620.70.06", "enabled": False}}},
        {"gpu_operator_values": {"driver": {"version": "620.70.06"}}, "gpu_operator_ownership": "verify"},
        {"gpu_operator_values": {"dcgm": {"version": "4.4.1", "enabled": False}}},
        {"kai_scheduler_values": {"global": {"tag": "v0.18.9-fips"}}},
    ],
)
def test_a_value_that_agrees_with_the_pins_or_installs_nothing_is_left_alone(user, variables):
    assert user.problems(**variables) == []


@pytest.mark.parametrize(
    ("profile", "named"),
    [
        (
            slicing() | {"flags": {"failRequestsGreaterThanOne": True}},
            ["flags.failRequestsGreaterThanOne", "sharing.timeSlicing"],
        ),
        ({"sharing": {"renameByDefault": True, "mps": QUARTERS}}, ["sharing.renameByDefault", "sharing.mps"]),
        ({"timeSlicing": QUARTERS}, ["timeSlicing", "sharing"]),
        ({"sharing": {"time-slicing": QUARTERS}}, ["time-slicing", "timeSlicing"]),
        (slicing(renamebydefault=True), ["renamebydefault", "renameByDefault"]),
        (slicing() | {"migStrategy": "none"}, ["migStrategy", "flags"]),
        (slicing(resources=[QUARTERS["resources"][0] | {"devices": ["0"]}]), ["devices", "every GPU"]),
        (
            slicing(resources=[QUARTERS["resources"][0] | {"rename": "a"}]),
            ["rename", "sharing.timeSlicing.renameByDefault"],
        ),
        (slicing(resources=[{"name": "nvidia.com/gpu", "replicas": 1}]), ["2 or more"]),
        (slicing(resources="nvidia.com/gpu"), ["sharing.timeSlicing.resources"]),
        (slicing() | {"version": "v2"}, ["v1"]),
        ("sharing: [", ["YAML"]),
        (["a", "list"], ["not text"]),
    ],
)
def test_what_the_device_plugin_ignores_or_cannot_read_is_a_warning(user, profile, named):
    (problem,) = in_a_file(user, "gpu_operator", profiles(quarters=profile))
    assert problem.startswith("warning: [plugin-config]")
    assert names(problem, "quarters", *named)


def test_a_default_that_is_no_profile_and_profiles_that_are_not_created(user):
    assert names(user.only_problem(gpu_operator_values=profiles("quartres", quarters=slicing())), "quartres")
    values = profiles(quarters=slicing())
    del values["devicePlugin"]["config"]["create"]
    assert names(user.only_problem(gpu_operator_values=values), "devicePlugin.config.create")


@pytest.mark.parametrize(
    ("pool", "expected"),
    [
        (None, ["error: [double-sharing]"]),
        ({"kind": "exclusive"}, ["warning: [sliced-exclusive]"]),
        ({"kind": "fractional", "selector": {"nvidia.com/device-plugin.config": "whole"}}, []),
        ({"kind": "time_sliced", "replicas": 4, "profile": "quarters"}, []),
        ({"kind": "time_sliced", "replicas": 3, "profile": "quarters"}, ["error: [slicing-profile]"]),
    ],
)
def test_a_default_profile_that_slices_is_judged_by_the_pools_that_get_it(user, pool, expected):
    values = profiles("quarters", quarters=slicing(), whole="version: v1  # no replicas")
    found = user.problems(gpu_operator_values=values, pools=[{"name": "a"} | pool] if pool else [])
    assert [line.partition("]")[0] + "]" for line in found] == expected


@pytest.mark.parametrize(("image", "severity"), [("auto", "warning"), ("standard", "error")])
def test_a_refusal_that_depends_on_the_nodes_is_only_a_warning(user, image, severity):
    """On an image that brings its own toolkit, the version has no effect and the inventory installs."""
    values = {"toolkit": {"version": "v1.19.1"}}
    problem = user.only_problem(gpu_operator_values=values, node_image=image, waive={"pin-override": "x"})
    assert problem.startswith(f"{severity}: [operand-versions]")


def test_the_values_for_someone_elses_gpu_operator_refuse_nothing(user):
    values = {"gfd": {"enabled": False}} | profiles("quarters", quarters=slicing())
    assert user.problems(gpu_operator_values=values, gpu_operator_ownership="verify") == []


def test_values_that_preflight_would_refuse_can_still_be_printed(user):
    assert user.values("gpu_operator", gpu_operator_values={"gfd": {"enabled": False}})["gfd"] == {
        "enabled": False
    }


def test_a_lock_that_lacks_a_chart_is_a_warning(user):
    digests = {"charts": {"gpu-operator:v26.7.3": "sha256:" + "a" * 64}, "images": {}}
    own = {"format_version": 1, "gpu_operator": "v26.7.3", "driver": "620.70.06", "kai_scheduler": "v0.18.9"}
    problem = user.only_problem(
        pins=user.file("own.yml", own | {"digests": digests}), sharing_mode="Disabled"
    )
    assert names(problem, "warning", "[locked-digests]", "kai-scheduler:v0.18.9")


def queue(name, parent=None, quota=0, **shares):
    return {"name": name, "gpu": {"quota": quota} | shares.pop("gpu", {}), **shares} | (
        {"parent": parent} if parent else {}
    )


@pytest.mark.parametrize(
    ("queues", "named"),
    [
        ([queue("a", "default-parent-queue", 2)], ["a", "default-parent-queue", "gpu", "cpu", "memory"]),
        ([queue("a", "default-parent-queue", "unlimited")], ["a", "default-parent-queue"]),
        (
            [queue("top", quota=2), queue("mid", "top", "unlimited"), queue("a", "mid", 3)],
            ["top", "2 GPUs", "3 GPUs"],
        ),
        (
            [queue("top", quota="unlimited", gpu={"limit": 3}), queue("a", "top", 2), queue("b", "top", 2)],
            ["a", "b", "3 GPUs", "4 GPUs"],
        ),
        ([queue("top", quota=4, cpu={"quota": 0}), queue("a", "top", 2)], ["a", "top", "cpu"]),
        ([queue("top"), queue("a", "top", "unlimited")], ["a", "top", "gpu"]),
    ],
)
def test_a_guarantee_that_an_ancestor_cannot_honour_is_one_warning(user, queues, named):
    problem = user.only_problem(queues=queues)
    assert problem.startswith("warning: [queue-guarantee]")
    assert names(problem, *named)


def test_guarantees_that_hold_and_queues_that_promise_nothing_get_no_warning(user):
    child = queue("a", "default-parent-queue", 2)
    raised = {"gpu": {"quota": 2}, "cpu": {"quota": -1}, "memory": {"quota": -1}}
    assert (
        user.problems(queues=[child], kai_scheduler_values={"defaultQueue": {"parentResources": raised}})
        == []
    )
    assert user.problems(queues=[child, queue("default-parent-queue", quota=2)]) == []
    assert user.problems(queues=[queue("a", "default-parent-queue")]) == []


def test_a_key_that_only_holds_an_anchor_is_no_mistake(user):
    everywhere = [{"operator": "Exists"}]
    used = {
        "x-small": {"limits": {"cpu": 1}},
        "everywhere": everywhere,
        "daemonsets": {"tolerations": everywhere},
    }
    assert in_a_file(user, "gpu_operator", used) == []
    (problem,) = in_a_file(user, "gpu_operator", {"tolerations": everywhere})
    assert (names(problem, "tolerations"), "tolerations[0]" in problem) == (True, False)


@pytest.mark.parametrize(("also", "problems"), [([], 0), (QUARTERS["resources"], 1)])
def test_a_default_profile_that_slices_only_mig_devices_leaves_fractions_alone(user, also, problems):
    profile = slicing(resources=[{"name": "nvidia.com/mig-1g.5gb", "replicas": 2}, *also])
    assert len(user.problems(gpu_operator_values=profiles("small", small=profile))) == problems


@pytest.mark.parametrize("is_precompiled", [True, False])
def test_only_a_precompiled_driver_is_named_by_its_branch(user, is_precompiled):
    values = {"driver": {"version": "620", "usePrecompiled": is_precompiled}}
    found = user.problems(gpu_operator_values=values, pins="2026-12")
    assert ["[pin-override]" in each for each in found] == [True] * (not is_precompiled)


@pytest.mark.parametrize(
    ("line", "place"),
    [
        ("args: [-c, 1e3]", "dcgmExporter.args"),
        ("enabled: n", "dcgmExporter.enabled"),
        ("service: {y: 1}", "dcgmExporter.service.y"),
        ("args: ['1e3', 'n', 1000, off]", None),
        ("env: [{name: A, value: 1e3}]", None),
        ("annotations: {n: y, on: 1e3}", None),
    ],
)
def test_a_value_that_the_first_release_passed_as_text_is_not_retyped_in_silence(user, line, place):
    found = in_a_file(user, "gpu_operator", f"dcgmExporter:\n  {line}\n")

    assert [names(each, place) for each in found if names(each, "089")] == [True] * bool(place)
