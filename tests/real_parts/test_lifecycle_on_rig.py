"""Install, drift repair and uninstall of upstream's own GPU Operator and KAI, with Helm 3 and Helm 4."""

import os
import re
import sys

import pytest

from aliquot_lab import binaries
from tests.rig import lifecycle
from tests.rig.settings import NAME, Settings
from tests.rig.sites import Site, wait_for


@pytest.fixture(params=[3, 4], ids="helm{}".format)
def site(request, upstream, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("the rig needs root: it runs a kubelet and containerd")
    with lifecycle.running(tmp_path, Settings(upstream=str(upstream.folder))) as rig:
        plain = Site(NAME, rig.directory, rig.inventory, enter=tuple(rig.command()))
        yield plain.with_variables("helm", aliquot_helm=str(binaries.helm(request.param)))


def uninstall(site):
    done = site.run(
        sys.executable, "-m", "ansible", "playbook", "-i", site.inventory, "playbooks/uninstall.yml"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return int(re.findall(r"changed=(\d+)", done.stdout)[-1])


def test_install_repair_upgrade_and_uninstall(site):
    def strategy():
        return site.get("clusterpolicies.nvidia.com", "cluster-policy")["spec"]["mig"]["strategy"]

    def edit_by_hand():
        patch = '--patch={"spec": {"mig": {"strategy": "mixed"}}}'
        site.kubectl("patch", "clusterpolicies.nvidia.com", "cluster-policy", "--type=merge", patch)

    assert site.install() > 0
    assert site.install() == 0

    edit_by_hand()
    site.kubectl("delete", "priorityclass", "train")
    assert site.install() > 0
    assert strategy() == "single"
    assert site.get("priorityclass", "train")["value"] == 50

    edit_by_hand()
    values = site.variables["aliquot_gpu_operator_values"] | {"operator": {"logging": {"level": "debug"}}}
    changed = site.with_variables("changed", aliquot_gpu_operator_values=values)
    assert changed.install() > 0
    assert strategy() == "single"
    assert changed.install() == 0

    assert uninstall(changed) > 0
    assert site.items("mutatingwebhookconfigurations,validatingwebhookconfigurations") == []
    wait_for("the workloads to go", lambda: not site.items("deployments,daemonsets", "--all-namespaces"))
    assert site.items("secrets", "--all-namespaces", "--selector=owner=helm") == []
    assert site.get("queues.scheduling.run.ai", "vision")
    image = f"{site.variables['aliquot_registry']}/library/python:3.13-slim"
    site.kubectl("run", "plain", f"--image={image}", "--restart=Never", "--", "python3", "-c", "pass")
    wait_for("a plain pod to run", lambda: site.get("pod", "plain")["status"]["phase"] == "Succeeded")
    assert uninstall(changed) == 0
