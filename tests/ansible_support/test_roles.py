"""Each role as an Ansible user expects it, with the real ansible-playbook and Helm on a cluster in memory."""

import json
import re
import subprocess
import sys

import pytest
import yaml

from aliquot.cluster.record import read_record
from aliquot.deploy.plan.model import ROLES
from aliquot.helm.releases import read_release
from aliquot.kube import kinds
from aliquot.resources import PLAYBOOKS, ROOT

QUEUES = [{"name": "vision", "gpu": {"quota": 1}}]
NEW_DRIVER = {"driver_version": "615.80.01"}


def play(memory, *options, roles=None, tasks=(), fails=False):
    """Run site.yml, or a play of these roles and tasks. Return the number of changed tasks and the output."""
    playbook = PLAYBOOKS / "site.yml"
    if roles is not None:
        playbook = memory.inventory.with_name("play.yml")
        head = {"hosts": "gpu_clusters", "gather_facts": False, "connection": "local", "force_handlers": True}
        playbook.write_text(yaml.safe_dump([head | {"roles": roles, "tasks": list(tasks)}]))
    command = [sys.executable, "-m", "ansible", "playbook", "-i", memory.inventory, playbook, *options]
    with memory.reconciling():
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
    output = done.stdout + done.stderr
    assert (done.returncode != 0) == fails, output
    return int(re.findall(r"changed=(\d+)", output)[-1]), output


def revision(memory, component):
    declared = memory.spec().components[component]
    release = read_release(memory.cluster, declared.release, declared.namespace)
    return release and release.revision


@pytest.mark.lasts(12)
def test_a_roles_own_variables_count_and_no_other_role_plans_without_them(memory):
    memory.install()
    roles = ["aliquot.gpu.kai_scheduler", {"role": "aliquot.gpu.tenancy", "vars": {"aliquot_queues": QUEUES}}]

    play(memory, roles=roles)

    assert memory.cluster.get(kinds.QUEUE, "vision")
    assert (
        memory.cluster.get(kinds.LEASE, "aliquot-run", "aliquot-system")["spec"].get("holderIdentity") is None
    )
    with memory.writing_nothing():
        assert play(memory, roles=roles)[0] == 0


@pytest.mark.lasts(12)
def test_a_tag_runs_its_role_alone_whatever_is_pending_for_the_others(memory):
    memory.install()
    memory.declare(queues=QUEUES, **NEW_DRIVER)

    assert play(memory, "--tags=tenancy")[0] > 0

    assert memory.cluster.get(kinds.QUEUE, "vision")
    assert (revision(memory, "gpu_operator"), read_record(memory.cluster).spent_consent) == (1, {})
    with memory.writing_nothing():
        assert play(memory, "--skip-tags=gpu_operator")[0] == 0


def test_the_roles_of_one_play_all_pass_preflight_before_the_first_one_writes(memory):
    memory.install()
    memory.declare(gpu_operator_values={"dcgmExporter": {"enabled": False}}, kai_scheduler_version="v0.18.6")

    with memory.writing_nothing():
        _, output = play(memory, roles=["aliquot.gpu.gpu_operator", "aliquot.gpu.kai_scheduler"], fails=True)

    assert "kai_downgrade" in output


def test_a_role_alone_records_only_its_own_release_and_warns_of_a_variable_of_the_users(memory):
    memory.declare(cost_centre="{{ not_defined_here }}")
    task = {"ansible.builtin.include_role": {"name": "aliquot.gpu.gpu_operator"}}

    _, output = play(memory, roles=[], tasks=[task])

    assert list(read_record(memory.cluster).releases) == ["gpu_operator"]
    assert re.search(r"WARNING.*aliquot_cost_centre", output)


def test_check_mode_works_on_a_first_run_of_roles_that_plan_one_by_one(memory):
    roles = [{"role": f"aliquot.gpu.{name}", "when": "true"} for name in ("kai_scheduler", "sharing_mode")]

    with memory.writing_nothing():
        changed, output = play(memory, "--check", "--diff", roles=roles)

    assert changed > 0
    assert "KAI Scheduler: install" in output


@pytest.mark.lasts(12)
def test_the_conformance_role_skips_by_the_variable_and_does_not_wait_for_its_own_plays_lease(memory):
    memory.install()
    memory.declare(
        queues=QUEUES,
        conformance_checks=["stack.queues", "stack.webhooks"],
        conformance_waits={"upgrade": 1},
        skip_checks={"stack.webhooks": "behind a firewall"},
        required_coverage=97.5,
    )

    play(memory, roles=["aliquot.gpu.tenancy", "aliquot.gpu.conformance"])

    report = json.loads((memory.inventory.parent / "reports/lab/report.json").read_text())
    outcomes = {check["id"]: check["outcome"] for check in report["checks"]}
    assert outcomes == {"stack.queues": "passed", "stack.webhooks": "not_applicable"}
    assert report["skipped"] == {"stack.webhooks": "behind a firewall"}


def test_each_role_of_site_yml_has_its_name_as_a_tag():
    (site,) = yaml.safe_load((PLAYBOOKS / "site.yml").read_text())

    assert [entry["role"] for entry in site["roles"]] == [
        f"aliquot.gpu.{name}" for name in ("unchanged", *ROLES)
    ]
    assert all(entry["role"].removeprefix("aliquot.gpu.") in entry["tags"] for entry in site["roles"])


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("roles/*/meta/argument_specs.yml")), ids=lambda path: path.parts[-3]
)
def test_every_option_of_a_role_has_a_real_type(path):
    options = yaml.safe_load(path.read_text())["argument_specs"]["main"]["options"]

    assert {option["type"] for option in options.values()} <= {"str", "int", "bool", "list", "dict"}
    assert all("elements" in option for option in options.values() if option["type"] == "list")


@pytest.mark.parametrize(
    ("name", "severity"),
    [
        ("queus", "error"),
        ("Queues", "error"),
        ("kai_version", "error"),
        ("kai_scheduler_values_file", "error"),
        ("cluster_uuid", "error"),
        ("cost_centre", "warning"),
        ("version", "warning"),
        ("kai_scheduler_values_common", "warning"),
    ],
)
def test_a_near_miss_of_a_variable_is_an_error_and_any_other_name_a_warning(user, name, severity):
    assert user.only_problem(**{name: "x"}).startswith(f"{severity}: aliquot_{name}:")
