"""The launcher of playbooks returns each host's result from Ansible's events, whatever Ansible prints."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from aliquot.launch.playbook import HostResult, Task, host_result, run_playbook
from aliquot.launch.processes import ProcessResult
from aliquot.resources import ROOT

HOSTS = ["changing", "idle", "refused", "looping", "hidden", "forgiven", "elsewhere"]
USERS_CALLBACK = """
from pathlib import Path
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NEEDS_ENABLED = 2.0, "notification", True

    def v2_playbook_on_stats(self, stats):
        Path("users-callback-ran").touch()
"""
PLANNING_ACTION = """
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        return {"changed": True, "plan": "install KAI"}
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))


def play(**parts):
    return [{"hosts": "clusters", "gather_facts": False, "connection": "local", **parts}]


def on(host, **task):
    return {"when": f"inventory_hostname == '{host}'", **task}


def run_in(folder, hosts, **options):
    environment = {"ANSIBLE_HOME": str(folder / "home")}
    return run_playbook(
        folder / "hosts.yml",
        hosts,
        playbook=folder / "play.yml",
        cwd=folder,
        environment=environment,
        **options,
    )


@pytest.fixture(scope="module")
def mixed_run(tmp_path_factory):
    """One run in which each host ends differently, for a user who has callbacks of their own."""
    folder, tasks = tmp_path_factory.mktemp("playbook"), []
    role = [
        on("changing", name="Plan : twice", planning={}),
        on("refused", fail={"msg": "refused: no consent"}),
        on("looping", fail={"msg": "bad {{ item }}"}, loop=["queue"]),
        on("hidden", name="Log in", fail={"msg": "planted-secret"}, no_log=True),
        on("forgiven", fail={"msg": "harmless"}, ignore_errors=True),
    ]
    settings = "stdout_callback = minimal\ncallback_plugins = mine\ncallbacks_enabled = users\n"
    files = {
        "ansible.cfg": f"[defaults]\n{settings}",
        "mine/users.py": USERS_CALLBACK,
        "action_plugins/planning.py": PLANNING_ACTION,
        "roles/stack/tasks/main.yml": role,
        "play.yml": play(roles=["stack"], tasks=[on("idle", name="Finish", debug={"msg": "failed=1"})]),
        "hosts.yml": {
            "clusters": {"hosts": dict.fromkeys([*HOSTS[:-1], "not-asked"])},
            "others": {"hosts": {"elsewhere": None}},
        },
    }
    write(folder, files)
    return run_in(folder, HOSTS, on_task=tasks.append, log=folder / "log"), tasks, folder


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("changing", HostResult(False, 1, plan="install KAI")),
        ("idle", HostResult(False)),
        ("forgiven", HostResult(False)),
        ("refused", HostResult(True, 0, "no consent")),
        ("looping", HostResult(True, 0, "bad queue")),
        ("hidden", HostResult(True, 0, "the task 'Log in' failed")),
    ],
)
def test_each_host_has_its_own_result(mixed_run, host, expected):
    assert mixed_run[0].hosts[host] == expected


def test_a_host_that_the_play_never_reached_has_failed(mixed_run):
    assert mixed_run[0].hosts["elsewhere"].failed


def test_only_the_hosts_asked_for_are_run(mixed_run):
    assert list(mixed_run[0].hosts) == HOSTS
    assert "not-asked" not in mixed_run[0].output


def test_each_task_is_reported_with_its_role(mixed_run):
    tasks = mixed_run[1]
    assert (tasks[0], tasks[1], tasks[-1]) == (
        Task("stack", "Plan : twice"),
        Task("stack", "fail"),
        Task("", "Finish"),
    )


def test_the_users_own_callbacks_still_run(mixed_run):
    result, _, folder = mixed_run
    assert (folder / "users-callback-ran").exists()
    assert ("changing | CHANGED" in result.output, "PLAY RECAP" in result.output) == (True, False)
    assert (folder / "log").read_text() == result.output


def test_a_playbook_that_cannot_start_fails_every_host_with_ansibles_words(tmp_path):
    write(tmp_path, {"hosts.yml": {"clusters": {"hosts": {"a": None}}}, "play.yml": play(roles=["absent"])})
    (result,) = run_in(tmp_path, ["a"]).hosts.values()
    assert (result.failed, "absent" in result.message) == (True, True)


def test_no_hosts_never_means_all_hosts(tmp_path):
    with pytest.raises(ValueError, match="whole inventory"):
        run_in(tmp_path, [])


FINISHED = {"event": "totals", "host": "a", "changed": 0, "failed": False}
OTHER_FAILED = {"event": "totals", "host": "b", "changed": 0, "failed": True}


def failure(host, **more):
    return {"event": "failure", "host": host, "message": "no", "ends_play": False} | more


@pytest.mark.parametrize(
    ("events", "exit_code", "has_failed"),
    [
        pytest.param([FINISHED], 0, False, id="finished"),
        pytest.param([failure("a"), FINISHED], 0, False, id="rescued"),
        pytest.param([failure("b"), FINISHED, OTHER_FAILED], 2, False, id="another-host-failed"),
        pytest.param([failure("b", ends_play=True), FINISHED, OTHER_FAILED], 2, True, id="any-errors-fatal"),
        pytest.param([FINISHED], 250, True, id="ansible-crashed"),
        pytest.param([{"event": "plan", "host": "a", "plan": "x"}], -9, True, id="killed"),
        pytest.param([], 0, True, id="silent"),
    ],
)
def test_only_a_host_that_finished_has_succeeded(events, exit_code, has_failed):
    result = host_result("a", events, ProcessResult(exit_code, "password: planted"))
    assert (result.failed, bool(result.message)) == (has_failed, has_failed)
    assert "planted" not in result.message


@pytest.mark.parametrize(
    ("library", "collection"),
    [(".", "ansible_collections/aliquot/gpu"), ("src", ".")],
    ids=["wheel", "galaxy"],
)
def test_the_callback_is_found_in_an_installed_copy(tmp_path, library, collection):
    install = tmp_path / "install"
    shutil.copytree(ROOT / "src/aliquot", install / library / "aliquot")
    for name in ("pins", "plugins/callback"):
        shutil.copytree(ROOT / name, install / collection / name)
    write(
        tmp_path, {"hosts.yml": {"clusters": {"hosts": {"a": None}}}, "play.yml": play(tasks=[{"debug": {}}])}
    )
    script = (
        "import json, aliquot.launch.playbook as launcher, aliquot.resources as resources;"
        "result = launcher.run_playbook('hosts.yml', ['a'], playbook='play.yml');"
        "print(json.dumps([str(resources.ROOT), result.hosts['a'].failed]))"
    )
    environment = os.environ | {"PYTHONPATH": str(install / library), "ANSIBLE_HOME": str(tmp_path / "home")}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert json.loads(printed) == [str(install / collection), False]
