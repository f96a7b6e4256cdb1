"""A larger cluster costs more pages, and no other request."""

import pytest

from aliquot.suite.cluster.snapshot import MOST_SINGLE_READS
from aliquot.upstream.pod_keys import HAMI_LIMIT, PRELOAD_FILE
from benchmarks.big_cluster import commands, samples
from benchmarks.big_cluster.cluster import big_cluster
from benchmarks.big_cluster.samples import SERIAL, TEAM

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with big_cluster(tmp_path_factory.mktemp("scale")) as started:
        yield started


def assert_only_pages_grow(cluster, steps, *makers):
    counts = []
    for more_nodes in steps:
        cluster.grow(cluster.gpu_nodes + more_nodes)
        counts.append([make(cluster).run(cluster)[1] for make in makers])
    for few, many in zip(*counts, strict=True):
        assert many.grew_only_by_pages(few), (few, many)
        assert many.later_pages > few.later_pages


def test_the_commands_that_only_read(cluster):
    assert_only_pages_grow(
        cluster, (10, 45), commands.driver_preflight, commands.read_only_checks, commands.why
    )


def hami_pod_and_its_limit():
    metadata = {"name": f"hami-{SERIAL}", "namespace": TEAM}
    source = {"configMapKeyRef": {"name": metadata["name"], "key": HAMI_LIMIT}}
    container = {
        "name": "main",
        "image": "example.com/model:1",
        "env": [{"name": HAMI_LIMIT, "valueFrom": source}],
        "volumeMounts": [{"name": "preload", "mountPath": PRELOAD_FILE}],
    }
    spec = {"schedulerName": "kai-scheduler", "containers": [container], "volumes": [{"name": "preload"}]}
    marked = metadata | {"annotations": {"gpu-fraction": "0.5"}}
    return [
        samples.running({"apiVersion": "v1", "kind": "Pod", "metadata": marked, "spec": spec}),
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {HAMI_LIMIT: "20480m"}},
    ]


def test_the_audit_of_hami_cores_limits(cluster):
    """The halves that were bound under NvFractions have no cap in this mode. The added pods have theirs."""
    without = cluster.gpu_nodes - 1
    cluster.add_to_new_nodes(hami_pod_and_its_limit())

    def audit(_):
        uncapped, capped = 2 * (cluster.gpu_nodes - 1), cluster.gpu_nodes - without
        says = [f'"fraction_pods": {uncapped + capped}', f'"uncapped": {uncapped}']
        inventory = cluster.inventory(aliquot_sharing_mode="HamiCore")
        return commands.checks("The audit", inventory, "--check=audit.caps", says, exit_code=1)

    assert_only_pages_grow(cluster, (MOST_SINGLE_READS, 50), audit)
