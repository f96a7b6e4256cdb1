"""`make` lets uv install only from where pip would, and leaves the install to pip if uv cannot do it."""

import subprocess

import pytest

from tools import environment


def variables_for(*lines):
    return environment.uv_variables(environment.pip_settings("\n".join(lines)))


def test_uv_gets_the_index_and_the_authority_that_pip_would_use():
    assert variables_for(
        ":env:.index-url='https://me:a=b@first.example.com/simple'",
        "download.cert='/other.pem'",
        "global.cert='/global.pem'",
        "global.index-url='https://second.example.com/simple'",
        "global.timeout='60'",
        "install.cert='/install.pem'",
    ) == {"UV_DEFAULT_INDEX": "https://me:a=b@first.example.com/simple", "SSL_CERT_FILE": "/install.pem"}
    assert variables_for() == {}


@pytest.mark.parametrize("setting", ["global.extra-index-url", ":env:.no-index", "install.proxy"])
def test_a_setting_that_uv_would_not_follow_rules_it_out(setting):
    assert variables_for(f"{setting}='1'") is None


@pytest.mark.parametrize(
    ("failing", "installers"),
    [
        (None, ["uv"]),
        ("--system-certs", ["uv", "python"]),
        (environment.UV, ["python"]),
        ("config", ["python"]),
    ],
)
def test_pip_installs_only_if_uv_did_not(tmp_path, monkeypatch, failing, installers):
    commands = []

    def run(command, **_):
        commands.append(command)
        return subprocess.CompletedProcess(command, int(failing in command), "")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(subprocess, "run", run)
    assert environment.main("lab") == 0
    assert [command[0].name for command in commands if "--editable=.[lab]" in command] == installers
