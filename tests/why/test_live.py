"""`aliquot why` works on a real API server, with its RBAC and field selectors, and names the lab's faults."""

import json
import re
import shlex
from types import SimpleNamespace

import pytest

from aliquot.cli import main
from aliquot.cluster.stack import InstalledStack
from aliquot.kube import Cluster, kinds
from aliquot.util.trees import dig
from tests.deploy.support import kubeconfig_of
from tests.lab.driver import eventually
from tests.shared_labs import NV_FRACTIONS
from tests.why.world import OPEN

pytestmark = pytest.mark.lab(NV_FRACTIONS)


@pytest.fixture
def site(lab):
    """Return the lab and a client for it, with the queue `team` created."""
    resources = {"gpu": OPEN | {"quota": 0, "limit": 4}, "cpu": OPEN, "memory": OPEN}
    queue = {"apiVersion": kinds.QUEUE.api_version, "kind": "Queue", "metadata": {"name": "team"}}
    with Cluster("lab", lab.kubeconfig) as cluster:
        eventually(lambda: cluster.create(queue | {"spec": {"resources": resources}}))
        yield SimpleNamespace(lab=lab, cluster=cluster)


@pytest.fixture
def run(lab, capsys):
    """Return a function that runs a command, and returns its exit code with its JSON or its error."""

    def command(*words):
        has_source = {"--context", "--from", "-i"} & set(words)
        source = [] if has_source else ["--context", "lab", "--kubeconfig", str(lab.kubeconfig)]
        code = main([*words, "--json", *source])
        out, err = capsys.readouterr()
        return code, json.loads(out) if out else err

    return command


def submit(site, name, queue="team"):
    container = {"name": "work", "image": "example.com/trainer:1", "command": ["sleep", "infinity"]}
    metadata = {"name": name, "namespace": "default", "labels": {"kai.scheduler/queue": queue}}
    metadata["annotations"] = {"gpu-fraction": "0.5"}
    spec = {"schedulerName": "kai-scheduler", "containers": [container]}
    eventually(
        lambda: site.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    )
    return f"default/{name}"


def first_cause(result):
    return result[0], next((cause["id"] for cause in result[1]["causes"]), None)


def test_a_healthy_pod_and_its_queue(site, run):
    pod = submit(site, "half")
    eventually(lambda: run("why", pod)[1]["verdict"] == "ok")
    eventually(
        lambda: [row["gpu"]["used"] for row in run("queues")[1]["queues"] if row["name"] == "team"] == [0.5]
    )

    code, answer = run("why", pod, "-i", str(site.lab.inventory), "--cluster", "lab")
    assert (code, answer["warnings"], answer["not_seen"]) == (0, [], [])
    assert run("why", "default/halve") == (
        2,
        "aliquot: there is no pod default/halve. Did you mean default/half?\n",
    )


def test_a_tenant_is_told_what_it_cannot_see_and_can_pass_that_on(site, run, tmp_path):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
    tenant = ("--context", "lab", "--kubeconfig", kubeconfig_of(site, "tenant", rules))
    lost, misfiled = submit(site, "lost", "nowhere"), submit(site, "misfiled", "default-parent-queue")
    eventually(lambda: dig(site.cluster.get(kinds.POD, "misfiled", "default"), "status.conditions"))
    eventually(lambda: run("why", lost, *tenant)[0] == 1)

    code, answer = run("why", misfiled, *tenant, "--save", str(tmp_path / "saved.yaml"))

    assert first_cause(run("why", lost, *tenant)) == (1, "queue-missing")
    assert (code, "the Queues: forbidden" in answer["not_seen"]) == (10, True)
    assert run("why", misfiled, "--from", str(tmp_path / "saved.yaml"))[1]["not_seen"] == answer["not_seen"]
    assert first_cause(run("why", misfiled)) == (1, "queue-not-leaf")
    assert (run("queues", *tenant)[0], run("why", "default/job/any", *tenant)[0]) == (10, 10)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("queues-edited", "queue-limit-zero"),
        ("memory-label-missing", "gpu-memory-label-missing"),
        ("kai-missed-cdi", "cdi-bypassed"),
        ("time-slicing-on", "double-sharing"),
        ("scheduler-down", "scheduler-down"),
        ("kai-config-missing", "kai-config-missing"),
    ],
)
def test_an_injected_fault_is_named(site, run, fault, cause):
    site.lab.inject(fault)
    pod = submit(site, fault)

    eventually(lambda: first_cause(run("why", pod)) == (1, cause))


def test_a_tenant_over_its_limit_is_measured(site, run):
    site.lab.inject("tenant-over-limit")

    assert first_cause(run("why", "default/tenant-over-limit")) == (1, "over-memory-limit")


def test_the_fix_for_a_binder_without_cdi_can_be_carried_out(site, run):
    site.lab.inject("kai-missed-cdi")
    pod = submit(site, "bare")
    eventually(lambda: first_cause(run("why", pod)) == (1, "cdi-bypassed"))

    command = shlex.split(re.search("`(kubectl .*?)`", run("why", pod)[1]["causes"][0]["fix"])[1])
    assert command[:5] == ["kubectl", "patch", "configs.kai.scheduler", "kai-config", "--type=merge"]
    site.cluster.patch(kinds.KAI_CONFIG, "kai-config", json.loads(command[-1]))

    binder = InstalledStack(site.cluster).binder_plugins
    eventually(lambda: binder()["nvfractions"]["cdiEnabled"] == "true")
    mended = submit(site, "mended")
    eventually(lambda: run("why", mended)[1]["verdict"] == "ok")


def test_a_deployment_is_judged_by_its_present_template(site, run):
    def template(fraction, **spec):
        labels = {"app": "api", "kai.scheduler/queue": "team", "kai.scheduler/preemptibility": "preemptible"}
        metadata = {"labels": labels, "annotations": {"gpu-fraction": fraction}}
        container = {"name": "work", "image": "example.com/trainer:1", "command": ["sleep", "infinity"]}
        return {
            "metadata": metadata,
            "spec": {"schedulerName": "kai-scheduler", "containers": [container], **spec},
        }

    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "api", "namespace": "default"},
    }
    selector = {"matchLabels": {"app": "api"}}
    site.cluster.create(deployment | {"spec": {"selector": selector, "template": template("50%")}})
    eventually(lambda: first_cause(run("why", "deployment/api", "-n", "default"))[0] == 1)

    mended = template("0.5", nodeSelector={"pool": "none"})
    site.cluster.patch(kinds.DEPLOYMENT, "api", {"spec": {"template": mended}}, namespace="default")

    eventually(lambda: [each["id"] for each in run("why", "deploy/api")[1]["causes"]] == ["no-matching-node"])
