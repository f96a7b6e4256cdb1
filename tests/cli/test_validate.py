import json
import os
import subprocess
import sys

import pytest

from aliquot.resources import ROOT


@pytest.mark.parametrize("example", ["single", "fleet"])
def test_the_example_inventories_are_clean(user, example):
    code, out, _ = user.run("validate", "-i", str(ROOT / "inventories" / example / "hosts.yml"))
    assert code == 0
    assert out.endswith(": 0 errors, 0 warnings\n")


@pytest.mark.parametrize(
    ("pins", "mode", "first"),
    [
        ("2026-06", "HamiCore", "2026-08"),
        ("2026-06", "NvFractions", "2026-10"),
        ("2026-08", "NvFractions", "2026-10"),
    ],
)
def test_a_mode_that_the_pins_lack_names_the_first_set_with_it(user, pins, mode, first):
    assert f"The first set that has it is {first}." in user.only_problem(pins=pins, sharing_mode=mode)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"context": None}, "error: aliquot_context: is required."),
        ({"sharing_mode": "hami-core"}, "Did you mean HamiCore?"),
        (
            {"sharing_mode": False},
            "expected one of NonMemoryEnforced, HamiCore, NvFractions, Disabled, found false",
        ),
        ({"regsitry": "x"}, "error: aliquot_regsitry: is not known. Did you mean aliquot_registry?"),
        ({"pins": "2026-09"}, "2026-09 is neither a shipped pin set (2026-06, 2026-08, "),
        ({"kai_scheduler_version": "latest"}, "expected an exact version"),
        ({"kai_scheduler_version": "~0.18.0"}, "expected an exact version"),
        ({"kai_scheduler_version": "v0.20.1", "waive": {"unknown-version": "x"}}, "is retracted"),
        ({"driver_version": 615.7}, "YAML read it as a number: write it in full, in quotes."),
        (
            {"queues": [{"name": "a", "memory": {"quota": 256}}]},
            "aliquot_queues[0].memory.quota: expected an amount with a unit",
        ),
        ({"queues": [{"name": "a", "gpu": {"limit": -1}}]}, "or unlimited, found -1"),
        ({"queues": [{"name": "a", "parent": "b"}]}, "the parent b is not defined"),
        ({"queues": [{"name": "a"}, {"name": "a"}]}, "the queue a is already defined by aliquot_queues[0]"),
        ({"queues": [{"name": "a", "parent": "b"}, {"name": "b", "parent": "a"}]}, "cycle: a -> b -> a"),
        ({"queues": [{"name": "a", "parent": "a"}]}, "cycle: a -> a"),
        ({"pools": [{"name": "a", "kind": "fractional", "selector": {"gpu": True}}]}, "in quotes"),
        (
            {"pools": [{"name": "a", "kind": "fractional"}, {"name": "b", "kind": "exclusive"}]},
            "the same selector",
        ),
        ({"waive": {"host-drivers": "soon"}}, "there is no such rule. Did you mean host-driver?"),
        ({"waive": {"ownership": "trust me"}}, "cannot be waived"),
        ({"waive": {"host-driver": ""}}, "expected the reason for the waiver"),
        ({"skip_checks": {"memory.per-devise": "one GPU"}}, "Did you mean memory.per-device?"),
        ({"skip_checks": {"memory.per-device": None}}, "expected the reason for skipping it"),
        ({"skip_checks": ["memory.per-device"]}, "expected a mapping"),
        ({"required_coverage": 0.95}, "Write 95"),
        ({"required_coverage": 1}, "Write 100"),
        ({"required_coverage": 1.0}, "Write 100"),
        ({"required_coverage": 101}, "from 0 to 100"),
        ({"proof_max_age": 7}, "with its unit"),
        ({"allow": {"driver_restart": True}}, "expected text"),
        ({"uninstall_crds": True}, "would delete every queue too"),
        ({"kai_scheduler_values_files": ["absent.yml"]}, "absent.yml: No such file"),
        ({"kai_scheduler_values": {"a": "{{ nothing }}"}}, "belongs in aliquot_kai_scheduler_values_files"),
        (
            {"kai_scheduler_values": {"global": {"gpuSharingMode": "Disabled"}}},
            "contradicts aliquot_sharing_mode",
        ),
        ({"kai_scheduler_values": {"binder": {"plugins": {"hamicore": {"enabled": True}}}}}, "contradicts"),
        ({"kai_scheduler_values": {"global": {"nvFractions": {"set": True}}}}, "a release of its own"),
        ({"gpu_operator_values": {"cdi": {"enabled": False}}}, "applied through CDI"),
        ({"gpu_operator_values": {"daemonsets": {"tolerations": "all"}}}, "expected a list of mappings"),
    ],
)
def test_an_error_names_its_cause(user, variables, expected):
    problem = user.only_problem(**variables)
    assert problem.startswith("error")
    assert expected in problem


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (
            {"kai_scheduler_version": "0.18.12"},
            "does not know KAI Scheduler v0.18.12, and treats it as the 0.18 line",
        ),
        ({"gpu_fractioning_version": "v0.1.8"}, "It is fixed in v0.1.9."),
        (
            {
                "queues": [
                    {"name": "p", "gpu": {"limit": 2}},
                    {"name": "c", "parent": "p", "gpu": {"limit": 3}},
                ]
            },
            "the gpu limit of c, 3 GPUs, is above that of its parent p, 2 GPUs",
        ),
        ({"queues": [{"name": "p"}, {"name": "c", "parent": "p", "gpu": {"quota": 1}}]}, "p has only 0 GPUs"),
    ],
)
def test_a_warning_alone_exits_0(user, variables, expected):
    problem = user.only_problem(**variables)
    assert problem.startswith("warning")
    assert expected in problem


def test_every_error_is_reported_in_one_run(user):
    assert (
        len(user.problems(context=None, platform="k8s", queues=[{"name": "A"}], queue_files=["absent.yml"]))
        == 4
    )


def test_no_message_quotes_what_may_be_secret(user):
    broken = user.file("values.yml", "password: hunter2: [")
    found = user.problems(
        registry="me:hunter2@example.com", kai_scheduler_values="hunter2", gpu_operator_values_files=[broken]
    )
    assert len(found) == 3
    assert "hunter2" not in "".join(found)


def test_own_pins_are_found_beside_the_inventory(user):
    own = {"format_version": 1, "gpu_operator": "26.7.0", "driver": "595.91.07", "kai_scheduler": "v0.17.0"}
    settings = {"pins": user.file("own.yml", own), "sharing_mode": "NonMemoryEnforced"}
    assert user.problems(**settings) == []
    assert user.values("gpu_operator", **settings)["driver"]["version"] == "595.91.07"
    assert "kai_scheduler: is required" in user.only_problem(
        pins=user.file("own.yml", own | {"kai_scheduler": None})
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("all: {hosts: {a: }}", "has no host in the group gpu_clusters"),
        ("gpu_clusters: [\n", "hosts.yml, line 2: not valid YAML"),
        ("- gpu_clusters\n", "cannot read the inventory"),
    ],
)
def test_an_unusable_inventory_is_bad_input(user, content, expected):
    code, _, err = user.run("validate", "-i", str(user.folder / user.file("hosts.yml", content)))
    assert code == 2
    assert expected in err


def test_vaulted_values_are_read_with_ansibles_own_setting(user):
    password = user.folder / user.file("password", "open sesame")
    environment = os.environ | {"ANSIBLE_VAULT_PASSWORD_FILE": str(password), "LC_ALL": "C.UTF-8"}

    def python(*arguments):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "check": True}
        return subprocess.run([sys.executable, "-m", *arguments], env=environment, **options).stdout

    (user.folder / "host_vars").mkdir()
    user.file(
        "host_vars/prod.yml", python("ansible", "vault", "encrypt_string", "hunter2", "--name", "login")
    )
    inventory = user.inventory(kai_scheduler_values={"login": "{{ login }}"})
    assert "login: hunter2" in python("aliquot", "values", "-i", inventory, "prod", "kai_scheduler")


@pytest.mark.parametrize("command", [["validate"], ["mirror"], ["rollout", "--list"]])
@pytest.mark.parametrize("pattern", ["", " ", ","])
def test_an_empty_limit_never_means_the_whole_fleet(user, command, pattern):
    code, out, err = user.run(*command, "-i", user.inventory(), "--limit", pattern)
    assert (code, out) == (2, "")
    assert "--limit is empty" in err


@pytest.mark.parametrize(
    ("pool", "expected"),
    [
        ({"replicas": 2000}, "replicas: expected at most 1000, found 2000"),
        ({"karpenter": {"gpu_counts": []}}, "gpu_counts: expected at least 1 in the list"),
        ({"karpenter": {"gpu_counts": [1, 1]}}, "gpu_counts: expected each entry only once"),
    ],
)
def test_a_value_out_of_bounds_is_told_the_bound(user, pool, expected):
    sliced = {"name": "dev", "kind": "time_sliced", "replicas": 2, "autoscaled": True}
    assert expected in user.only_problem(pools=[sliced | pool])


def test_a_path_in_the_home_of_nobody_is_a_missing_file(user):
    assert "cannot read" in user.only_problem(queue_files=["~no-such-user/queues.yml"])


def test_a_fleet_that_is_split_among_processes_is_judged_whole_and_in_order(user):
    shared = {
        "aliquot_context": "{{ inventory_hostname }}",
        "aliquot_pins": "2026-11",
        "aliquot_sharing_mode": "Disabled",
    }
    hosts = {f"c{number:02}": {} for number in range(45)}
    hosts |= {"c03": {"aliquot_pins": "2026-13"}, "c44": {"aliquot_context": "c00"}}
    inventory = user.file("hosts.yml", {"gpu_clusters": {"hosts": hosts, "vars": shared}})

    code, out, _ = user.run("validate", "--json", "-i", str(user.folder / inventory))

    found = [(each["cluster"], each["severity"]) for each in json.loads(out)["problems"]]
    assert (code, found) == (2, [("c03", "error"), ("c44", "warning")])
