"""The commands find the inventory and its vault passwords as Ansible does, and hand them on."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from aliquot.cli.arguments import parser
from aliquot.inventory import vault
from aliquot.launch.playbook import run_playbook

PASSWORD = "open sesame"


@pytest.fixture(autouse=True)
def _locked_afterwards():
    yield
    vault.unlock()


def encrypted(text, password=PASSWORD):
    return VaultLib().encrypt(text, VaultSecret(password.encode()))


def vaulted_inventory(user, password=PASSWORD):
    (user.folder / "host_vars").mkdir()
    user.file("host_vars/prod.yml", encrypted("login: hunter2\n", password))
    return user.inventory(kai_scheduler_values={"login": "{{ login }}"})


def script(user, name, body):
    path = user.folder / user.file(name, f"#!/bin/sh\n{body}\n")
    path.chmod(0o700)
    return str(path)


def aliquot(user, *arguments, typed="", **environment):
    """Run the command in the user's folder, in a process with no terminal. Ansible reads its settings only once."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    return subprocess.run(
        [sys.executable, "-m", "aliquot", *arguments],
        cwd=user.folder,
        env=inherited | environment,
        input=typed,
        capture_output=True,
        text=True,
        start_new_session=True,
    )


def test_ansible_cfg_names_the_inventory_and_the_environment_overrides_it(user):
    user.inventory()
    user.file("ansible.cfg", "[defaults]\ninventory = hosts.yml\nask_vault_pass = true\n")
    assert aliquot(user, "validate").returncode == 0

    user.file("more.yml", {"all": {"vars": {"aliquot_kai_scheduler_values": {"from": "more"}}}})
    done = aliquot(user, "values", "prod", "kai_scheduler", ANSIBLE_INVENTORY="hosts.yml,more.yml")
    assert yaml.safe_load(done.stdout)["from"] == "more"


def test_with_no_inventory_anywhere_the_error_names_the_three_ways(user, monkeypatch):
    monkeypatch.setattr("ansible.constants.DEFAULT_HOST_LIST", [])
    for command in (["validate"], ["nodes"], ["queues", "--cluster=a"], ["nodes", "admit", "--cluster=a"]):
        code, _, err = user.run(*command)
        assert code == 2
        assert all(way in err for way in ("-i", "ANSIBLE_INVENTORY", "ansible.cfg"))


def test_the_suite_that_a_command_starts_finds_the_same_inventories_and_password(user):
    vaulted_inventory(user)
    user.file("more.yml", {"all": {"vars": {"aliquot_kubeconfig": "from-the-second"}}})
    user.file("ansible.cfg", "[defaults]\ninventory = hosts.yml,more.yml\n")
    done = aliquot(user, "conform", "-v", "--report-dir=out", "--check=stack.*", "-J", typed=f"{PASSWORD}\n")
    assert done.returncode == 10
    # The suite looks for its kubeconfig only once it has read every variable, the vaulted one too.
    assert "from-the-second" in done.stdout
    (cluster,) = json.loads((user.folder / "out/fleet.json").read_text())["clusters"]
    assert "--ask-vault-password" in cluster["findings"][0]["rerun"].split()
    written = [path.read_text() for path in (user.folder / "out").rglob("*") if path.is_file()]
    assert not any(PASSWORD in text for text in (done.stdout, done.stderr, *written))


def test_options_before_an_action_are_kept():
    given = parser().parse_args(["nodes", "-i", "a.yml", "-J", "quarantine", "--cluster=prod", "gpu-1"])
    assert (given.inventory, given.ask_vault_password) == (Path("a.yml"), True)


def test_a_second_inventory_option_is_not_dropped_in_silence(user):
    code, _, err = user.run("validate", "-i", "common.yml", "-i", user.inventory())
    assert code == 0
    assert "common.yml is not read" in err


def test_every_way_to_name_a_password(user):
    inventory = vaulted_inventory(user)
    file = str(user.folder / user.file("me@work", f"{PASSWORD}\n"))
    wrong = str(user.folder / user.file("wrong", "no"))
    client = script(user, "keys-client", f'[ "$2" = prod ] && echo {PASSWORD}')
    for options in (
        ["--vault-password-file", file],
        ["--vault-pass-file", wrong, "--vault-pass-file", file],
        ["--vault-id", f"prod@{file}"],
        ["--vault-id", f"dev@{client}", "--vault-id", f"prod@{client}"],
    ):
        code, out, _ = user.run("values", "-i", inventory, "prod", "kai_scheduler", *options)
        assert (code, yaml.safe_load(out)["login"]) == (0, "hunter2"), options


@pytest.mark.parametrize("is_whole_file", [True, False])
def test_a_missing_or_wrong_password_is_told_the_options(user, is_whole_file):
    inventory = vaulted_inventory(user)
    if not is_whole_file:
        lines = encrypted("hunter2").decode().replace("\n", "\n  ")
        user.file("host_vars/prod.yml", f"login: !vault |\n  {lines}")
    wrong = str(user.folder / user.file("wrong", "no"))
    for options in ([], ["--vault-password-file", wrong]):
        code, out, err = user.run("validate", "-i", inventory, *options)
        assert code == 2
        assert "--vault-password-file" in out + err


def test_a_password_file_that_is_not_there_is_bad_input(user):
    code, _, err = user.run("validate", "-i", user.inventory(), "--vault-password-file", "/nowhere/key")
    assert code == 2
    assert "/nowhere/key" in err


def test_a_playbook_gets_a_password_that_could_be_read_only_once(user):
    inventory = vaulted_inventory(user)
    reading, writing = os.pipe()
    os.write(writing, PASSWORD.encode())
    os.close(writing)
    vault.unlock(files=[f"/dev/fd/{reading}"])
    os.close(reading)
    play = {"hosts": "all", "gather_facts": False, "tasks": [{"assert": {"that": "login == 'hunter2'"}}]}
    result = run_playbook(Path(inventory), ["prod"], playbook=user.folder / user.file("play.yml", [play]))
    assert not result.hosts["prod"].failed, result.output


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_a_childs_copy_is_private_and_goes_with_it(user, monkeypatch, platform):
    vault.unlock([f"prod@{script(user, 'key', f'echo {PASSWORD}')}"])
    monkeypatch.setattr(sys, "platform", platform)
    with vault.handed_on() as environment:
        label, path = environment["ANSIBLE_VAULT_IDENTITY_LIST"].split("@")
        assert (label, Path(path).read_text(), Path(path).stat().st_mode & 0o777) == ("prod", PASSWORD, 0o600)
        assert PASSWORD not in str(environment)
    assert not Path(path).exists()


def test_a_scripts_password_keeps_its_spaces(user):
    source = script(user, "key", "echo ' spaced '")
    vault.unlock([source])
    with vault.handed_on() as environment:
        assert environment["ANSIBLE_VAULT_IDENTITY_LIST"] == f"default@{source}"


def test_an_inventory_that_is_vaulted_as_a_whole_says_how_to_give_the_password(user):
    user.file("vaulted.yml", encrypted(Path(user.inventory()).read_text()))

    done = aliquot(user, "validate", "-i", "vaulted.yml")

    assert (done.returncode, done.stderr.count("--vault-password-file")) == (2, 1), done.stderr
