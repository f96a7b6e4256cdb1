"""The runbook's commands, as they are written there, take a lab from a failed night to a conformant cluster."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from aliquot.kube import kinds
from aliquot.util import objects
from aliquot_lab.shapes import NodeShape
from tests.lab.driver import Driver, eventually, kai_pod
from tests.manual.blocks import block
from tests.manual.reader import Reader
from tests.naming import names

pytestmark = pytest.mark.soak

NODES = (NodeShape("cpu-1"), NodeShape("gpu-1", gpus=2), NodeShape("gpu-2", gpus=3))
HALF_MIB = 20_480


def half(name):
    pod = kai_pod(name, {"gpu-fraction": "0.5"}, queue="vision", restartPolicy="Always")
    pod["metadata"] |= {"namespace": "vision", "labels": pod["metadata"]["labels"] | {"app": name}}
    pod["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "gpu-2"}
    return pod


def deployment(name):
    pod = half(name)
    template = {
        "metadata": {key: pod["metadata"][key] for key in ("labels", "annotations")},
        "spec": pod["spec"],
    }
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": pod["metadata"], "spec": spec}


def tenants(driver, *apps):
    """Wait for exactly these apps to run, and return each one's pod and whether CUDA gives it only its half."""

    def seen():
        found = {}
        for pod in driver.all(kinds.POD, "vision"):
            lines = driver.log(objects.name(pod), namespace="vision").splitlines()
            report = json.loads([line for line in lines if line.startswith("{")][-1])
            found[objects.labels(pod)["app"]] = objects.name(pod), report["total_mib"] == HALF_MIB
        return found.keys() == set(apps) and found

    return eventually(seen)


@pytest.mark.lasts(200)
def test_from_the_alert_to_a_green_cluster(tmp_path):
    with Reader(tmp_path) as reader:
        reader.path.insert(0, str(Path(sys.executable).parent))
        site = reader.get_cluster(
            "research", NODES, aliquot_sharing_mode="HamiCore", aliquot_node_admission=True
        )
        driver = Driver(site.lab)
        reader.shell("ansible-playbook -i hosts.yml playbooks/site.yml")
        site.ensure_namespace("vision")
        driver.create(deployment("early"))
        tenants(driver, "early")
        night = "aliquot conform -i hosts.yml --check memory.past-share --report-dir reports/night"
        reader.shell(night)
        site.lab.inject("hami-library-missing", "gpu-2")
        driver.create(deployment("api"))
        driver.create(half("notebook"))
        before = tenants(driver, "early", "api", "notebook")
        assert [app for app, (_, is_capped) in before.items() if is_capped] == ["early"]
        reader.shell(night, exits=[1])

        assert names(reader.type("docs/how-to/runbook.md", "aliquot nodes -i", exits=[1]), "gpu-2", "failed")
        reader.type("docs/how-to/runbook.md", "quarantine")
        assert names(reader.type("docs/how-to/runbook.md", "reports/gpu-2", exits=[1]), "notebook")
        (cause,) = json.loads((reader.clone / "reports/gpu-2/research/report.json").read_text())["causes"]
        assert shlex.split(block("docs/how-to/runbook.md", "sh", "delete pod")) in [
            shlex.split(each["line"]) for each in cause["commands"]
        ]
        reader.shell("aliquot restart-uncapped -i hosts.yml --cluster research --apply", exits=[1])
        assert tenants(driver, "early", "api", "notebook") == before, "nobody is evicted before the repair"

        reader.type("docs/how-to/runbook.md", "delete pod")
        reader.type("docs/how-to/runbook.md", "nodes admit")
        assert not driver.get(kinds.NODE, "gpu-2")["spec"].get("taints")
        reader.type("docs/how-to/runbook.md", "only list them", exits=[1, 1])
        reader.type("docs/how-to/runbook.md", "--pod")
        assert "CONFORMANT" in reader.type("docs/how-to/runbook.md", "--profile smoke")

        after = tenants(driver, "early", "api")
        assert (after["early"], after["api"][1]) == (before["early"], True)
        reader.shell("aliquot nodes -i hosts.yml")
