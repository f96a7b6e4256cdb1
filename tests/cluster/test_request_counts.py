"""A larger cluster costs more pages, two scrapes for each node whose memory is measured, and no other request."""

import json
from collections import Counter

import pytest

from aliquot.cli import main
from aliquot.cluster.caps.reading import MOST_SINGLE_READS
from aliquot.cluster.pods import is_fraction, reserved_uuids
from aliquot.deploy.apply.run import DeployRun
from aliquot.deploy.lock import Lock
from aliquot.kube import kinds
from aliquot.kube.client import PAGE_SIZE
from aliquot.resources import CONFORMANCE
from aliquot.suite.next_pod.samples import MOST_WORKLOADS
from aliquot.upstream.pod_keys import HAMI_LIMIT, PRELOAD_FILE
from aliquot.util import objects
from aliquot.util.merge import merge
from aliquot_lab.shapes import NodeShape
from benchmarks.big_cluster import samples
from tests.forked import ForkedPytest

pytestmark = pytest.mark.slow
SIZES = (2, 6)


@pytest.fixture
def requests(memory, monkeypatch):
    """Return a count of clients' requests, as `list`, `later page`, `unpaged list`, `scrape` or `other`."""
    counts, answer = Counter(), memory.api.answer

    def count(request, *, is_user=True):
        is_list = "limit" in request.query
        kind = "later page" if "continue" in request.query else "list" if is_list else "other"
        counts["scrape" if "/proxy/" in request.path else kind] += is_user
        answered = answer(request, is_user=is_user)
        counts["unpaged list"] += (
            is_user and not is_list and isinstance(answered, dict) and "items" in answered
        )
        return answered

    monkeypatch.setattr(memory.api, "answer", count)
    return counts


def copies(manifests, number):
    """Return the manifests of the benchmark's full node, renamed for the node of this number."""
    return json.loads(json.dumps(manifests).replace(samples.SERIAL, f"{number:08}"))


def add_full_nodes(memory, numbers):
    for number in numbers:
        memory.add_node(NodeShape(f"gpu-{number:08}", gpus=2))
    memory.settle()
    for number in numbers:
        memory.edit(kinds.NODE, f"gpu-{number:08}", {"metadata": {"labels": samples.MACHINE}})
        memory.add(*copies(samples.tenants(), number))


def add_measured_nodes(memory, numbers):
    """Add full nodes whose exporters show each fraction within its limit."""
    add_full_nodes(memory, numbers)
    found = memory.cluster.list(kinds.POD)
    for number in numbers:
        there = [pod for pod in found if pod["spec"].get("nodeName") == f"gpu-{number:08}"]
        (uuid,) = reserved_uuids(there).values()
        lines = [f'DCGM_FI_DEV_FB_USED{{UUID="{uuid}"}} 2']
        for pod in filter(is_fraction, there):
            labels = f'pod_uuid="{pod["metadata"]["uid"]}",gpu_uuid="{uuid}"'
            lines.append(f"gpu_fractioning_gpu_memory_used_bytes{{{labels}}} {2**20}")
        for pod in there:
            memory.api.pod_pages[objects.namespace(pod), objects.name(pod), "proxy/metrics"] = "\n".join(
                lines
            )


def add_a_page_of_pods(memory):
    spec = {"nodeName": "cpu-1", "containers": [{"name": "main", "image": "example.com/web:1"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": spec, "status": {"phase": "Running"}}
    memory.add(*(pod | {"metadata": {"name": f"web-{n}", "namespace": "default"}} for n in range(PAGE_SIZE)))


def assert_only_pages_grow(memory, requests, grow, command, sizes=SIZES):
    """Run the command at two sizes. It is given the size, and must show that it has seen all of the cluster."""
    counts = []
    for before, size in zip((0, *sizes), sizes, strict=False):
        grow(memory, range(before, size))
        if before:
            add_a_page_of_pods(memory)
        requests.clear()
        command(size)
        counts.append(requests.copy())
    small, large = counts
    assert large["unpaged list"] == 0
    assert set(large - small) - {"scrape"} == {"later page"}, counts
    assert large["scrape"] <= 2 * sizes[-1]


def evidence_of_checks(memory, folder, selection):
    """Run the suite, and return the evidence of each check by its id."""
    options = [
        f"--ansible-inventory={memory.inventory}",
        "--cluster=lab",
        f"--report-dir={folder}",
        selection,
    ]
    with ForkedPytest([str(CONFORMANCE), *options], cwd=CONFORMANCE.parent) as suite:
        print(suite.communicate()[0])
    results = json.loads((folder / "report.json").read_text())["checks"]
    assert [each["id"] for each in results if each["outcome"] == "untested"] == []
    return {each["id"]: each["evidence"] for each in results}


def test_the_preflight_of_a_driver_change(memory, requests):
    memory.install().declare(driver_version="615.80.01")
    spec = memory.spec()

    def preflight(nodes):
        run = DeployRun(spec, memory.cluster, Lock(memory.cluster, "test"), True, print)
        _, result = run.preflight(with_charts=False)
        assert f"The driver restarts on {nodes + 1} nodes" in result.plan

    assert_only_pages_grow(memory, requests, add_full_nodes, preflight)


def test_why_for_a_pending_fraction(memory, requests, capsys):
    memory.install()
    memory.add(*samples.waiting("late"))
    memory.add(
        merge(
            memory.cluster.get(kinds.QUEUE, "default-queue"),
            {"metadata": {"name": samples.TEAM, "uid": None}},
        )
    )

    def why(nodes):
        main(["why", f"{samples.TEAM}/late", "--context=lab", f"--kubeconfig={memory.kubeconfig}", "--json"])
        (cause,) = json.loads(capsys.readouterr().out)["causes"]
        assert (cause["id"], cause["evidence"][0].split()[0]) == ("gpus-full", str(nodes))

    assert_only_pages_grow(memory, requests, add_full_nodes, why)


def test_the_read_only_checks(memory, requests, tmp_path):
    def checks(nodes):
        evidence = evidence_of_checks(memory, tmp_path / str(nodes), "--profile=read-only")
        assert evidence["audit.caps"] == {"fraction_pods": 2 * nodes, "uncapped": 0}
        assert evidence["stack.nodes-fit"]["nodes_judged"] == nodes + 1
        assert evidence["stack.enforcer-on-nodes"]["nodes_judged"] == nodes + 1
        assert evidence["stack.reservations"] == {"reservation_pods": nodes, "orphaned": 0}
        assert evidence["audit.bookings"] == {"shared_gpus": nodes, "fullest_percent": 100}
        assert evidence["audit.memory-use"]["measured"] == 2 * nodes
        assert evidence["audit.card-use"]["measured"] == nodes

    sizes = MOST_WORKLOADS, MOST_WORKLOADS + 3  # Up to there, each workload of a team costs a dry run.
    assert_only_pages_grow(memory.install(), requests, add_measured_nodes, checks, sizes)


def add_hami_pods(memory, numbers):
    """Add fractions on gpu-1 whose limits are in ConfigMaps, as HamiCore has them."""
    for number in numbers:
        metadata = {"name": f"hami-{number}", "namespace": "default"}
        source = {"configMapKeyRef": {"name": metadata["name"], "key": HAMI_LIMIT}}
        container = {
            "name": "main",
            "env": [{"name": HAMI_LIMIT, "valueFrom": source}],
            "volumeMounts": [{"name": "preload", "mountPath": PRELOAD_FILE}],
        }
        spec = {"schedulerName": "kai-scheduler", "nodeName": "gpu-1", "containers": [container]}
        pod = {"metadata": metadata | {"annotations": {"gpu-memory": "1024"}}, "spec": spec}
        limit = "1024m" if number else "0m"  # the first has no cap
        memory.add(
            {"apiVersion": "v1", "kind": "Pod", **pod, "status": {"phase": "Running"}},
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {HAMI_LIMIT: limit}},
        )


def test_the_audit_of_hami_cores_limits(memory, requests, tmp_path):
    def audit(pods):
        evidence = evidence_of_checks(memory, tmp_path / str(pods), "--check=audit.caps")
        assert (evidence["audit.caps"]["fraction_pods"], evidence["audit.caps"]["uncapped"]) == (pods, 1)

    memory.install(sharing_mode="HamiCore")
    assert_only_pages_grow(memory, requests, add_hami_pods, audit, (MOST_SINGLE_READS + 1, 50))
