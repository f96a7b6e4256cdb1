"""Credentials planted wherever users keep them, and then looked for wherever aliquot leaves a trace."""

import base64
import json
import os
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml

from aliquot.cli import main
from aliquot.kube import kinds
from aliquot.util.trees import dig
from aliquot_lab.charts.packaging import package
from aliquot_lab.charts.releases import RELEASES
from tests.artifacts.oci_registry import PASSWORD, USER, running_registry
from tests.deploy.support import kubeconfig_of, running_site
from tests.lab.driver import eventually, kai_pod
from tests.reports.support import CAP, conform_command

pytestmark = pytest.mark.slow

IN_VALUES, IN_A_VARIABLE, IN_A_TENANT = "planted-in-values", "planted-in-operand", "planted-in-tenant"
EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


def running_pids():
    return set(filter(str.isdecimal, os.listdir("/proc")))  # noqa: PTH208 - called 50 times a second


@contextmanager
def process_list():
    """Collect the command line and environment of each process that this one starts meanwhile, at any depth."""
    seen, done = set(), threading.Event()

    def watch():
        while not done.wait(0.02):
            for pid in running_pids() - others:
                process = Path("/proc", pid)
                with suppress(OSError):
                    parent = (process / "stat").read_text().rpartition(")")[2].split()[1]
                    if parent in family:
                        family.add(pid)
                        seen.update(
                            (process / part).read_text(errors="replace") for part in ("cmdline", "environ")
                        )
                    elif parent in others:
                        others.add(pid)

    family = {str(os.getpid())}
    others = running_pids()  # among them the lab, which runs the tenant itself
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def start_tenant(site):
    pod = kai_pod("tenant", {"gpu-fraction": "0.5"})
    container = pod["spec"]["containers"][0]  # it also prints its environment to its log
    container["env"] = [{"name": "DATABASE", "value": IN_A_TENANT}]
    container["args"] = [f"--key={IN_A_TENANT}"]
    pod["metadata"]["namespace"] = "default"
    pod["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = json.dumps(pod)
    site.cluster.create(pod)
    eventually(lambda: dig(site.pod("tenant"), "status.phase") == "Running")


@pytest.mark.lasts(110)
def test_no_planted_credential_shows_anywhere(tmp_path, monkeypatch, capsys):
    (tmp_path / "registry").mkdir()
    reports = tmp_path / "reports"
    with running_registry(tmp_path / "registry") as registry, running_site(tmp_path / "lab") as site:
        monkeypatch.setenv("HELM_REGISTRY_CONFIG", str(registry.logins))
        for release in {(each.repository, each.version): each for each in RELEASES}.values():
            if release.version in ("v26.7.2", "v0.1.9", "v0.18.9"):
                registry.push_chart(release.repository, package(release))
        kubeconfig = kubeconfig_of(site, "deployer", EVERYTHING)
        token = yaml.safe_load(Path(kubeconfig).read_text())["users"][0]["user"]["token"]
        site.declare(
            kubeconfig=kubeconfig,
            registry=registry.host,
            registry_ca_file=str(registry.ca_file),
            report_dir=str(reports / "playbook"),
            conformance_profile="smoke",
            kai_scheduler_values={"global": {"apiToken": IN_VALUES}},
            gpu_operator_values={"driver": {"env": [{"name": "LICENCE", "value": IN_A_VARIABLE}]}},
        )
        with process_list() as processes:
            outputs = {"site.yml": site.converge("site", "-vvv", "--diff")}
            start_tenant(site)
            site.lab.inject("memory-hook-skipped")
            outputs["conformance.yml"] = site.play("conformance", "-vvv")
            site.lab.inject("scheduler-down")  # so that a bundle has a Pending pod, and with it the tenants
            options = [
                "--check=stack.*",
                "--check=audit.*",
                "--check=scheduling.whole-gpu",
                "--wait=placement=5",
            ]
            outputs["conform"] = site.run(
                conform_command(site.inventory, reports / "cli", "--json", *options)
            )
        assert IN_A_VARIABLE in json.dumps(site.cluster.list(kinds.CLUSTER_POLICY))
        assert IN_VALUES in site.helm("get", "values", "kai-scheduler", "-n", "kai-scheduler")

    assert (outputs["conformance.yml"].code, outputs["conform"].code) == (2, 1)
    assert f"FAILED {CAP}" in outputs["conformance.yml"].output
    traces = {name: result.output for name, result in outputs.items()} | {"processes": "\n".join(processes)}
    traces |= {str(path): path.read_text() for path in reports.rglob("*") if path.is_file()}
    assert all(
        word in traces["processes"] for word in ("helm", "upgrade", "--variables-fd", "--check=stack.*")
    )
    assert any('"name": "tenant"' in text for name, text in traces.items() if "/bundles/" in name)

    (stuck,) = (reports / "cli/lab/bundles").glob("scheduling.whole-gpu.*")
    findings = json.loads((reports / "cli/fleet.json").read_text())["clusters"][0]["findings"]
    (pod,) = (each["bundle"]["pods"][0] for each in findings if each["checks"] == ["scheduling.whole-gpu"])
    assert main(["why", pod, f"--from={stuck}"]) == 1
    assert "kai-scheduler" in capsys.readouterr().out

    planted = [token, PASSWORD, f"{USER}:{PASSWORD}", IN_VALUES, IN_A_VARIABLE, IN_A_TENANT]
    planted += [base64.b64encode(secret.encode()).decode().rstrip("=") for secret in planted]
    unfolded = {name: "".join(text.split()) for name, text in traces.items()}
    assert [(name, secret) for name, text in unfolded.items() for secret in planted if secret in text] == []
