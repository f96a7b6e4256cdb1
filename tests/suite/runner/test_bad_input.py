"""A run that cannot start exits 10, says why, and replaces any earlier report."""

import socket

import pytest
import yaml

from tests.suite.support import Run


@pytest.fixture
def inventory(tmp_path):
    """Its API server is a port that is ours and does not listen."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        kubeconfig = {
            "clusters": [
                {"name": "c", "cluster": {"server": f"https://127.0.0.1:{reserved.getsockname()[1]}"}}
            ],
            "users": [{"name": "u", "user": {}}],
            "contexts": [{"name": "lab", "context": {"cluster": "c", "user": "u"}}],
        }
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
        good = {
            "aliquot_context": "lab",
            "aliquot_kubeconfig": "kubeconfig",
            "aliquot_pins": "2026-11",
            "aliquot_sharing_mode": "NvFractions",
        }
        hosts = {"lab": good, "typo": good | {"aliquot_sharing_mode": "NvFraction"}}
        (tmp_path / "inventory.yml").write_text(yaml.safe_dump({"gpu_clusters": {"hosts": hosts}}))
        yield tmp_path / "inventory.yml"


@pytest.mark.parametrize(
    ("cluster", "arguments", "cause"),
    [
        ("lab", [], "cannot reach the API server"),
        ("lap", [], "has no cluster named lap"),
        ("typo", [], "aliquot_sharing_mode"),
        ("", [], "name the cluster to test"),
        ("lab", ["--wait", "step=never"], "NAME=SECONDS"),
        ("lab", ["--profile", "quick"], "choose from read-only, smoke, full"),
        ("lab", ["--opt-in", "exec,everything"], "--opt-in everything: choose from"),
        ("lab", ["--parallel", "0"], "a whole number above 0"),
        ("lab", ["--check", "stack.mod"], "no check has such an id"),
        ("lab", ["-k", "no_such_check"], "no check was selected"),
    ],
)
def test_it_is_incomplete(inventory, tmp_path, cluster, arguments, cause):
    (tmp_path / "report.json").write_text('{"verdict": "conformant"}')
    result = Run(inventory, tmp_path, *arguments, cluster=cluster).result()

    assert (result.status, result.report["verdict"], result.report["hardware"]) == (
        10,
        "incomplete",
        "unknown",
    )
    assert cause in result.report["problems"][0]
    assert cause in result.output
    assert result.report["problem_findings"][0]["next_step"]


def test_a_report_folder_that_is_a_file_is_named_and_kept(inventory):
    before = inventory.read_text()
    result = Run(inventory, inventory, cluster="typo").result()

    assert (result.status, inventory.read_text()) == (10, before)
    assert "--report-dir: cannot write" in result.output
