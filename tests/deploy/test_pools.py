"""One cluster's pools and teams through their life: each test starts where the last one ended."""

import pytest

from aliquot.cluster import nodes
from aliquot.deploy.plan.pod_security import LEVEL_BEFORE
from aliquot.deploy.plan.prerequisites import POD_SECURITY_LABEL, namespace
from aliquot.errors import RefusedError
from aliquot.kube import ApiError, kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.values.time_slicing import PROFILE_LABEL
from aliquot_lab.lifecycle import NodeShape
from tests.deploy.support import running_site
from tests.lab.driver import eventually

pytestmark = pytest.mark.slow

TAINT = {"key": "example.dev/gpu"}
SCIENCE = {"name": "science", "gpu": {"quota": 2}}
VISION = {"name": "vision", "parent": "science", "namespaces": ["vision", "fresh"], "gpu": {"quota": 2}}
PRIVILEGED = {"privileged_namespaces": ["fresh", "vision"]}


def pools(**dev):
    kinds_by_name = {"shared": {"kind": "fractional"}, "whole": {"kind": "exclusive"}, "dev": dev}
    return [
        {"name": name, "selector": {"pool": name}, "taints": [TAINT], **terms}
        for name, terms in kinds_by_name.items()
    ]


def declare(site, **changes):
    site.variables |= changes
    site.declare(**site.variables)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    taints = ["example.dev/gpu=yes:NoSchedule"]
    shapes = [
        NodeShape(name, gpus=2, labels={"pool": name}, taints=taints) for name in ("shared", "whole", "dev")
    ]
    with running_site(
        tmp_path_factory.mktemp("lab"), mode="HamiCore", nodes=[NodeShape("cpu"), *shapes]
    ) as site:
        site.cluster.create(namespace("vision", {POD_SECURITY_LABEL: "baseline"}))
        site.variables = {}
        declare(
            site, pools=pools(kind="time_sliced", replicas=4), queues=[SCIENCE, VISION], pool_policy="refuse"
        )
        yield site


def refusal(site):
    with pytest.raises(RefusedError) as raised:
        site.preflight()
    return str(raised.value)


def assert_nothing_to_do(site):
    plan, outcome = site.preflight()
    assert not plan.has_work, outcome.plan


def offered(site):
    return {objects.name(node): nodes.allocatable_gpus(node) for node in site.cluster.list(kinds.NODE)}


def profile(site):
    return objects.labels(site.cluster.get(kinds.NODE, "dev")).get(PROFILE_LABEL)


def levels(site):
    found = [site.cluster.get(kinds.NAMESPACE, name) for name in ("vision", "fresh")]
    return [
        (objects.labels(each).get(POD_SECURITY_LABEL), objects.annotations(each).get(LEVEL_BEFORE))
        for each in found
    ]


def gpu_pod(name, pool, fraction=None):
    container = {"name": "work", "image": "example.com/trainer:1", "command": ["sleep", "infinity"]}
    container["resources"] = {} if fraction else {"limits": {"nvidia.com/gpu": 1}}
    metadata = {"name": name, "namespace": "vision", "labels": {"kai.scheduler/queue": "vision"}}
    spec = {
        "schedulerName": "kai-scheduler",
        "nodeSelector": {"pool": pool} if pool else {},
        "tolerations": [TAINT | {"operator": "Exists"}],
        "terminationGracePeriodSeconds": 0,
        "containers": [container],
    }
    annotations = {"annotations": {"gpu-fraction": fraction} if fraction else {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata | annotations, "spec": spec}


def start(site, name, pool, fraction=None):
    site.cluster.create(gpu_pod(name, pool, fraction))
    eventually(lambda: runs(site, name))


def runs(site, name):
    return dig(site.cluster.get(kinds.POD, name, "vision"), "status.phase") == "Running"


def test_no_namespace_becomes_privileged_without_consent(site):
    assert 'aliquot_allow: {privileged_namespaces: ["fresh", "vision"]}' in refusal(site)
    declare(site, allow={"privileged_namespaces": ["fresh"]})
    assert "must be privileged in vision." in refusal(site)
    assert "Namespace vision: Pod Security baseline -> privileged" in site.preflight(check_mode=True)[1].plan


def test_an_install_slices_one_pool_and_leaves_nothing_to_do(site):
    declare(site, allow=PRIVILEGED)
    site.converge()

    assert offered(site) == {"cpu": 0, "shared": 2, "whole": 2, "dev": 8}
    assert levels(site) == [("privileged", "baseline"), ("privileged", "unlabelled")]
    assert_nothing_to_do(site)


def test_the_policy_refuses_a_tenant_but_not_the_stack_or_the_suite(site):
    with pytest.raises(ApiError, match="names no pool"):
        site.cluster.create(gpu_pod("anywhere", None))
    start(site, "half", "shared", "0.5")  # which takes a reservation pod, and the isolator's host paths

    report = site.conform()
    assert report["verdict"] == "conformant"


def test_a_pool_with_fractions_cannot_be_sliced(site):
    sliced = [pool | {"kind": "time_sliced", "replicas": 4} for pool in site.variables["pools"]]
    site.declare(**site.variables | {"pools": sliced})
    assert "[fractions-on-slices] the fraction pods vision/half run on its nodes" in refusal(site)


def test_another_replica_count_under_a_running_pod_needs_consent(site):
    start(site, "slice", "dev")
    declare(site, pools=pools(kind="time_sliced", replicas=3))
    text = refusal(site)
    assert "nodes: dev (4 -> 3)" in text
    assert "GPU pods: vision/slice\n" in text
    assert 'aliquot_allow: {time_slicing: "dev=3"}' in text

    declare(site, allow=PRIVILEGED | {"time_slicing": "dev=3"})
    site.converge()
    assert (offered(site)["dev"], profile(site), runs(site, "slice")) == (6, "aliquot-time-sliced-3", True)


@pytest.mark.parametrize(
    ("queues", "target"),
    [
        ([SCIENCE], "vision:removed"),
        ([SCIENCE, VISION | {"parent": "default-parent-queue"}], "vision:under:default-parent-queue"),
        ([SCIENCE | {"parent": "default-parent-queue"}, VISION], "science:under:default-parent-queue"),
        ([SCIENCE, VISION, {"name": "faces", "parent": "vision"}], "vision:parent"),
    ],
)
def test_a_queue_with_workloads_is_not_moved_or_dropped_without_consent(site, queues, target):
    site.declare(**site.variables | {"queues": queues})
    text = refusal(site)
    assert ": vision/half, vision/slice" in text
    assert f'aliquot_allow: {{queue_change: "{target}"}}' in text


def test_leaving_the_mode_and_the_slices_restores_levels_and_whole_gpus(site):
    top = {key: value for key, value in VISION.items() if key != "parent"}
    allow = {"mode_change": "NonMemoryEnforced", "queue_change": "science:removed,vision:top"}
    was = dict(site.variables)
    declare(site, sharing_mode="NonMemoryEnforced", pools=pools(kind="fractional"), pool_policy=False)
    declare(site, queues=[top], allow=allow)
    assert 'aliquot_allow: {time_slicing: "none"}' in refusal(site)

    declare(site, allow=allow | {"time_slicing": "none"})
    site.converge()

    assert (offered(site)["dev"], profile(site)) == (2, None)
    assert levels(site) == [("baseline", None), (None, None)]
    assert not site.cluster.list(kinds.ADMISSION_POLICY)
    assert not dig(site.cluster.get(kinds.QUEUE, "vision"), "spec.parentQueue")
    assert site.cluster.get(kinds.QUEUE, "science")
    assert all(runs(site, name) for name in ("half", "slice"))
    assert_nothing_to_do(site)
    site.variables = was


def test_idle_nodes_and_queues_need_no_consent_and_uninstall_undoes_all(site):
    for name in ("half", "slice"):
        site.cluster.delete(kinds.POD, name, "vision", grace_seconds=0)
    eventually(lambda: not site.cluster.list(kinds.POD, "kai-resource-reservation"))
    declare(site, allow=PRIVILEGED)
    site.converge()
    assert (offered(site)["dev"], levels(site)[0]) == (6, ("privileged", "baseline"))

    site.converge("uninstall")

    assert levels(site) == [("baseline", None), (None, None)]
    assert (profile(site), site.releases(), site.cluster.list(kinds.ADMISSION_POLICY)) == (None, {}, [])
