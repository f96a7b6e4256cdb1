"""A command that is printed for pasting repeats the user's vault options, and never a password."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from ansible import context

from aliquot.ansible_support.conformance_role import report_on
from aliquot.cli.arguments import parser
from aliquot.inventory import vault, vault_options
from aliquot.reports.findings import rerun_by_cli
from aliquot.suite.runner.selection import Selection
from tests.reports.support import report
from tests.vault import PASSWORD


@pytest.fixture(autouse=True)
def password_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "my password").write_text(PASSWORD)
    yield
    vault_options.remember()


def vault_options_of(command):
    """Return what aliquot's own parser finds in a printed command."""
    arguments = parser().parse_args(shlex.split(command)[1:])
    return arguments.vault_id, arguments.vault_password_file, arguments.ask_vault_password


def rerun_after(*given):
    vault_options.remember(*given)
    return rerun_by_cli(Path("hosts.yml"), Path("reports"), Selection())("prod", [], [])


@pytest.mark.parametrize(
    "given",
    [
        ([], [], False),
        ([], [], True),
        ([], ["my password"], False),
        (["prod@~/my password", "dev@prompt", "my password"], ["$HOME/my password"], True),
    ],
)
def test_a_rerun_has_the_options_as_they_were_given(given):
    command = rerun_after(*given)

    assert vault_options_of(command) == given
    assert PASSWORD not in command


def test_a_password_that_came_through_a_pipe_is_asked_for():
    command = rerun_after(["prod@/dev/fd/63"], ["/dev/stdin"], False)

    assert vault_options_of(command) == (["prod@prompt", "prompt"], [], False)


@pytest.mark.parametrize("mistake", ["hunter2", "hunter2@home", "prod@hunter2", "~hunter2", "hunter2" * 99])
def test_a_password_that_was_typed_in_place_of_a_file_is_left_out(mistake):
    command = rerun_after([mistake], [mistake, "my password"], False)

    assert vault_options_of(command) == ([], ["my password"], False)


def test_a_child_prints_the_users_file_and_not_its_own_copy_of_the_password():
    vault_options.remember(files=["my password"])
    program = "from aliquot.inventory import vault_options; print(*vault_options.given(), sep='|')"
    with vault.handed_on() as environment:
        printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | environment)

    assert printed == b"--vault-password-file=my password\n"


def test_a_plays_report_repeats_the_options_of_ansible_playbook(tmp_path, monkeypatch):
    given = {"vault_ids": ("dev@prompt",), "vault_password_files": ("my password",), "ask_vault_pass": False}
    monkeypatch.setattr(context, "CLIARGS", given)
    made = report(cap="failed")
    (tmp_path / "prod").mkdir()
    (tmp_path / "prod" / "report.json").write_text(json.dumps(made))
    run = {"cluster": "prod", "reports": ".", "inventory": "hosts.yml", "selection": {"profile": "full"}}

    report_on([run | {"started": made["started"]}])

    (finding,) = json.loads(Path("fleet.json").read_text())["clusters"][0]["findings"]
    assert vault_options_of(finding["rerun"]) == (["dev@prompt"], ["my password"], False)
