"""Shell completion, asked as the shell asks for it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from aliquot.upstream import pins

HOSTS = {"gpu_clusters": {"children": {"prod": {"hosts": {"eks-prod": {}, "rke2-lab": {}}}}}}


@pytest.fixture
def environment(tmp_path):
    (tmp_path / "hosts.yml").write_text(yaml.safe_dump(HOSTS))
    (tmp_path / "broken.yml").write_text("{")
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump({"contexts": [{"name": "admin", "context": {}}]}))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path, "HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "kubeconfig")}


@pytest.fixture
def offered(tmp_path, environment):
    def offered(words, **settings):
        line, answer = f"aliquot {words}", tmp_path / "answer"
        asking = {"_ARGCOMPLETE": "1", "_ARGCOMPLETE_STDOUT_FILENAME": str(answer), "_ARGCOMPLETE_IFS": "\n"}
        asking |= {"COMP_LINE": line, "COMP_POINT": str(len(line))}
        done = subprocess.run(
            ["aliquot"], cwd=tmp_path, env=environment | asking | settings, capture_output=True, text=True
        )
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        return set(answer.read_text().split())

    return offered


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("re", {"rehearse", "restart-uncapped"}),
        ("nodes q", {"quarantine"}),
        ("conform --prof", {"--profile"}),
        ("demo --mode N", {"NonMemoryEnforced", "NvFractions"}),
        ("validate -i h", {"hosts.yml"}),
        ("pins compare 2026-08 2", set(pins.shipped())),
        ("why --context ", {"admin"}),
        ("plan --role k", {"kai_scheduler"}),
        ("conform --check memory.past-s", {"memory.past-share"}),
        ("nodes admit -i hosts.yml --cluster ", {"eks-prod", "rke2-lab"}),
        ("validate -i hosts.yml --limit p", {"prod"}),
        ("values -i hosts.yml eks-prod n", {"nightly"}),
        ("plan -i broken.yml --cluster ", set()),
    ],
)
def test_the_shell_is_offered(offered, words, expected):
    assert offered(words) == expected


def test_clusters_come_from_ansibles_settings_without_running_a_password_script(offered, tmp_path):
    (script := tmp_path / "password.sh").write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\necho word\n")
    script.chmod(0o700)

    names = offered(
        "plan --cluster e", ANSIBLE_INVENTORY="hosts.yml", ANSIBLE_VAULT_PASSWORD_FILE=str(script)
    )

    assert (names, (tmp_path / "asked").exists()) == ({"eks-prod"}, False)


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "bash",
            'eval "$(aliquot completion bash)"; COMP_LINE="aliquot val" COMP_POINT=11; '
            "$(complete -p aliquot | sed 's/.*-F //; s/ .*//') aliquot; echo ${COMPREPLY[@]}",
        ),
        ("fish", "aliquot completion fish | source; complete --do-complete 'aliquot val' | cut -f1"),
    ],
)
def test_a_real_shell_completes_with_the_printed_script(environment, tmp_path, shell, script):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")

    done = subprocess.run(
        [shell, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    assert set(done.stdout.split()) == {"validate", "values"}, done.stderr
