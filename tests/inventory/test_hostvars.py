"""The Spec of a task is built from all of that task's variables, wherever Ansible lets a user set them."""

import json
import os
import subprocess
import sys

import pytest

PLUGIN = """
import json
from ansible.plugins.action import ActionBase
from aliquot.inventory.hostvars import spec_from_hostvars
from aliquot.model.problems import Problems

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        spec = spec_from_hostvars(task_vars, self._templar.template, problems := Problems("prod"))
        with open("seen", "a") as log:
            print(json.dumps([[each.name for each in spec.queues], problems.origins["aliquot_queues"]]), file=log)
        return {}
"""
INVENTORY = """all:
  hosts:
    prod:
      aliquot_context: prod
      aliquot_pins: 2026-11
      aliquot_sharing_mode: NvFractions
      aliquot_queues: [{name: inventory}]
"""
PLAYBOOK = """- hosts: prod
  gather_facts: false
  roles:
    - show
    - {role: show, vars: {aliquot_queues: [{name: role-vars}]}}
    - {role: show, aliquot_queues: [{name: role-parameter}]}
- hosts: prod
  gather_facts: false
  vars: {team: play, aliquot_queues: [{name: "{{ team }}-vars"}]}
  roles: [show]
"""


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    """Return the queue names that each task saw, with the origin of `aliquot_queues`."""
    folder = tmp_path_factory.mktemp("play")
    files = {"action_plugins/show.py": PLUGIN, "roles/show/tasks/main.yml": "- show:"}
    for name, text in (files | {"hosts.yml": INVENTORY, "play.yml": PLAYBOOK}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    subprocess.run(
        [sys.executable, "-m", "ansible", "playbook", "-i", "hosts.yml", "--connection=local", "play.yml"],
        cwd=folder,
        env=os.environ | {"ANSIBLE_HOME": str(folder / "home"), "LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        check=True,
    )
    return [json.loads(line) for line in (folder / "seen").read_text().splitlines()]


def test_role_and_play_variables_override_the_inventory(tasks):
    assert [names for names, _ in tasks] == [["inventory"], ["role-vars"], ["role-parameter"], ["play-vars"]]


def test_the_origin_is_the_definition_that_won(tasks):
    origins = [origin.rpartition("/")[2] for _, origin in tasks]
    assert origins == ["hosts.yml, line 7", "play.yml, line 5", "play.yml, line 6", "play.yml, line 9"]
