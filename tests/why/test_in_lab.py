"""Live, against a real API server: its RBAC and field selectors, and faults in the stand-in for KAI v0.18."""

import json

import pytest
import yaml

from aliquot.cli import main
from aliquot.kube import kinds
from aliquot.util.trees import dig
from tests.deploy.support import kubeconfig_of
from tests.faults.stands import Stand
from tests.lab.driver import eventually

pytestmark = pytest.mark.slow
STAND = Stand("NvFractions", "2026-11", {"global": {"gpuSharingMode": "NvFractions"}})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with STAND.running(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture
def ask(site, capsys):
    def run(*words):
        is_live = not {"--context", "--from", "-i"} & set(words)
        code = main(
            [*words, "--json", *(["-i", str(site.lab.inventory), "--cluster", "lab"] if is_live else [])]
        )
        out, err = capsys.readouterr()
        return code, json.loads(out) if out else err

    yield run
    for pod in site.cluster.list(kinds.POD, "default"):
        site.cluster.delete(kinds.POD, pod["metadata"]["name"], "default", grace_seconds=0)
    site.lab.clear_faults()
    eventually(lambda: not site.cluster.list(kinds.POD, "kai-resource-reservation"))


def submit(site, name, queue="team", request=None):
    container = {"name": "work", "image": "example.com/trainer:1", "command": ["sleep", "infinity"]}
    metadata = {"name": name, "namespace": "default", "labels": {"kai.scheduler/queue": queue}}
    metadata["annotations"] = request or {"gpu-fraction": "0.5"}
    spec = {"schedulerName": "kai-scheduler", "containers": [container]}
    eventually(
        lambda: site.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    )
    return f"default/{name}"


def first_cause(result):
    return result[0], next((cause["id"] for cause in result[1]["causes"]), None)


def test_a_healthy_pod_and_its_queue(site, ask):
    pod = submit(site, "half")
    eventually(lambda: ask("why", pod)[1]["verdict"] == "ok")
    eventually(
        lambda: [row["gpu"]["used"] for row in ask("queues")[1]["queues"] if row["name"] == "team"] == [0.5]
    )

    code, answer = ask("why", pod)
    assert (code, answer["warnings"], answer["not_seen"]) == (0, [], [])
    assert ask("why", "default/halve") == (
        2,
        "aliquot: there is no pod default/halve. Did you mean default/half?\n",
    )


def test_a_tenant_is_told_what_it_cannot_see_and_can_pass_that_on(site, ask, tmp_path):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
    tenant = ("--context", "lab", "--kubeconfig", kubeconfig_of(site, "tenant", rules))
    lost, misfiled = submit(site, "lost", "nowhere"), submit(site, "misfiled", "default-parent-queue")
    eventually(lambda: dig(site.cluster.get(kinds.POD, "misfiled", "default"), "status.conditions"))
    eventually(lambda: ask("why", lost, *tenant)[0] == 1)

    code, answer = ask("why", misfiled, *tenant, "--save", str(tmp_path / "saved.yaml"))

    assert first_cause(ask("why", lost, *tenant)) == (1, "queue-missing")
    assert (code, "the Queues: forbidden" in answer["not_seen"]) == (10, True)
    assert ask("why", misfiled, "--from", str(tmp_path / "saved.yaml"))[1]["not_seen"] == answer["not_seen"]
    assert first_cause(ask("why", misfiled)) == (1, "queue-not-leaf")
    assert (ask("queues", *tenant)[0], ask("why", "default/job/any", *tenant)[0]) == (10, 10)


def test_another_cluster_than_the_inventory_means_is_refused(site, ask, tmp_path):
    inventory = yaml.safe_load(site.lab.inventory.read_text())
    inventory["gpu_clusters"]["hosts"]["lab"]["aliquot_cluster_uid"] = "00000000-0000-0000-0000-000000000000"
    (tmp_path / "hosts.yml").write_text(yaml.safe_dump(inventory))

    code, err = ask("queues", "-i", str(tmp_path / "hosts.yml"), "--cluster", "lab")

    assert (code, "leads to another cluster" in err) == (2, True)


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
def test_an_injected_fault_is_named(site, ask, fault, cause):
    site.lab.inject(fault)
    pod = submit(site, fault)

    eventually(lambda: first_cause(ask("why", pod)) == (1, cause))
