"""A rehearsal decides each next stage from the results of site.yml and the suite, which these tests make up."""

from functools import partial
from types import SimpleNamespace

import pytest

from aliquot.inventory.loader import Inventory, load_spec
from aliquot.kube import kinds
from aliquot.launch.playbook import HostResult, PlaybookResult, Task, run_playbook
from aliquot.model.rehearsal_record import read_record
from aliquot.rehearsal import run, summary
from aliquot.rehearsal.journal import Journal, exit_code
from aliquot.rehearsal.stacks import DeclaredStack
from aliquot.resources import PLAYBOOKS
from aliquot.suite.outcomes import Untested
from tests.naming import names
from tests.rehearsal.support import pins_with, written
from tests.reports.support import report, unreachable

OLD, NEW = "v0.1.9", "v0.1.8"


@pytest.fixture
def rehearsal(memory, tmp_path, monkeypatch):
    """Each stage succeeds, unless the test puts another result, or an exception, under the stage's name."""
    state = SimpleNamespace(sites={}, reports={}, canaries={}, effects={}, versions=[], removed=[])

    def outcome(results, stage, default):
        if isinstance(found := results.get(stage, default), BaseException):
            raise found
        return found

    def fake_playbook(inventory, hosts, *_, on_task, log, **__):
        state.versions.append(load_spec(inventory, "lab").components["gpu_fractioning"].version)
        for role in ("preflight", "preflight", "", "gpu_fractioning"):
            on_task(Task(role, "A task"))
        state.effects.get(log.parent.name, lambda: None)()
        return PlaybookResult(0, "", {"lab": outcome(state.sites, log.parent.name, HostResult(False, 1))})

    def fake_canaries(cluster, before, after, leg, clock):
        def start():
            leg.has_canaries = outcome(state.canaries, leg.name, True)

        def conclude(has_converged):
            leg.has_recovered = True

        return SimpleNamespace(
            start=start,
            conclude=conclude,
            remove=lambda: state.removed.append(leg.name),
            hardware="simulated",
        )

    memory.install()

    def perform():
        origin = DeclaredStack("lab", *Inventory(memory.inventory).variables("lab"))
        target = origin.at(str(pins_with(tmp_path, gpu_fractioning=NEW)), None, tmp_path)
        run.rehearse(origin, target, Journal(origin.spec, target.spec, "smoke"), tmp_path / "out", print)
        return written(tmp_path / "out")

    monkeypatch.setattr(run, "run_playbook", fake_playbook)
    monkeypatch.setattr(run, "run_suite", lambda _, folder, __: outcome(state.reports, folder.name, report()))
    monkeypatch.setattr(run, "Canaries", fake_canaries)
    monkeypatch.setattr(run, "TENANT_SECONDS", 0)
    memory.declare(timeout=None)
    state.perform = perform
    return state


def reasons(record):
    return [(each["code"], each["stage"]) for each in record["reasons"]]


def test_a_clean_rehearsal_goes_there_and_back_and_times_each_role(rehearsal):
    record = rehearsal.perform()
    assert (record["verdict"], record["restored"], rehearsal.versions) == ("passed", True, [NEW, OLD])
    assert rehearsal.removed == ["upgrade", "return"]
    for leg in record["legs"]:
        first, second = leg["roles"]
        assert (first["subject"], second["subject"]) == ("preflight", "gpu_fractioning")
        assert (first["end"], second["end"]) == (second["start"], leg["site"]["end"])


@pytest.mark.parametrize(
    ("found", "reason", "code"),
    [(report(cap="failed"), "baseline_not_conformant", 1), (unreachable(), "inconclusive", 10)],
)
def test_nothing_changes_after_a_baseline_that_does_not_conform(rehearsal, found, reason, code):
    rehearsal.reports["baseline"] = found
    record = rehearsal.perform()
    assert (reasons(record), exit_code(record), rehearsal.versions) == ([(reason, "baseline")], code, [])


def test_nothing_changes_if_the_canaries_do_not_start(rehearsal):
    rehearsal.canaries["upgrade"] = Untested("no node has a free GPU")
    record = rehearsal.perform()
    assert (reasons(record), rehearsal.versions, rehearsal.removed) == (
        [("inconclusive", "upgrade")],
        [],
        ["upgrade"],
    )


def test_a_failed_upgrade_goes_back_without_canaries(rehearsal):
    rehearsal.sites["upgrade"] = HostResult(True, message="the hook failed")
    record = rehearsal.perform()
    assert record["reasons"] == [{"code": "site_failed", "stage": "upgrade", "message": "the hook failed"}]
    assert ([leg["has_canaries"] for leg in record["legs"]], record["restored"]) == ([True, False], True)
    assert (rehearsal.versions, list(record["conformance"])) == ([NEW, OLD], ["baseline", "return"])


def test_a_violation_at_the_new_pins_fails_it(rehearsal):
    rehearsal.reports["upgrade"] = report(cap="failed")
    record = rehearsal.perform()
    assert (reasons(record), record["restored"]) == ([("not_conformant", "upgrade")], True)
    assert [each["id"] for each in record["changed_checks"]] == ["memory.past-share"]


def test_a_failed_return_is_not_called_restored(rehearsal):
    rehearsal.sites["return"] = HostResult(True, message="Helm failed")
    record = rehearsal.perform()
    assert (reasons(record), record["restored"]) == ([("site_failed", "return")], False)


@pytest.mark.parametrize("stage", ["upgrade", "return"])
def test_a_tenant_that_never_comes_back_is_named_and_the_cluster_is_not_restored(
    rehearsal, memory, stage, tmp_path
):
    memory.add_tenant("notebook", fraction="0.5")
    rehearsal.effects[stage] = lambda: memory.remove(kinds.POD, "notebook", "default")

    record = rehearsal.perform()

    assert (record["verdict"], record["restored"], exit_code(record)) == ("failed", False, 1)
    assert (reasons(record)[0], rehearsal.versions) == (("tenants_lost", stage), [NEW, OLD])
    assert (record["lost_tenants"][-1]["tenant"], record["lost_tenants"][-1]["stage"]) == (
        "Pod default/notebook",
        "return",
    )
    assert names(summary.render(record), "default/notebook")
    assert "default/notebook" in (tmp_path / "out/rehearsal.html").read_text()
    assert not read_record(tmp_path / "out").has_passed


def test_a_tenant_that_runs_only_at_the_old_pins_fails_the_upgrade(rehearsal, memory):
    memory.add_tenant("notebook", fraction="0.5")
    for stage, phase in (("upgrade", "Pending"), ("return", "Running")):
        rehearsal.effects[stage] = partial(
            memory.edit, kinds.POD, "notebook", {"status": {"phase": phase}}, "default"
        )
    record = rehearsal.perform()
    assert (reasons(record), record["restored"]) == ([("tenants_lost", "upgrade")], True)


def test_ctrl_c_removes_the_canaries_and_leaves_no_pass(rehearsal):
    rehearsal.sites["upgrade"] = KeyboardInterrupt()
    record = rehearsal.perform()
    assert (reasons(record), record["restored"], rehearsal.removed) == (
        [("inconclusive", "upgrade")],
        False,
        ["upgrade"],
    )


def test_the_playbook_refuses_a_cluster_that_is_not_marked_before_any_contact(memory, tmp_path):
    done = run_playbook(
        memory.declare(rehearsal=False),
        ["lab"],
        f"--extra-vars=rehearsal_to=2026-10 rehearsal_report_dir={tmp_path}",
        playbook=PLAYBOOKS / "rehearse.yml",
        environment={"ANSIBLE_HOME": str(tmp_path / "ansible")},
    )
    assert (done.hosts["lab"].failed, memory.calls) == (True, [])
    assert "not a rehearsal cluster" in done.hosts["lab"].message
