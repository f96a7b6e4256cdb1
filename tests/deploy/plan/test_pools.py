"""The consent that changes to pools, queues and the teams' namespaces need, and how such changes are undone."""

import pytest

from aliquot.kube import kinds
from tests.deploy import pools
from tests.deploy.pools import PRIVILEGED, SCIENCE, SLICED, VISION, levels, offered, profile
from tests.deploy.support import MemorySite
from tests.naming import names


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    with MemorySite(tmp_path_factory.mktemp("pools"), pools.NODES) as site:
        site.add(pools.VISION_NAMESPACE)
        site.declare(**SLICED)
        site.deploy()
        return site.store.snapshot()


@pytest.fixture
def idle(new_site, deployed):
    """Return a cluster on which the pools and teams have been deployed."""
    site = new_site(pools.NODES)
    site.store.restore(deployed)
    site.declare(**SLICED)
    return site


@pytest.fixture
def busy(idle):
    """Return that cluster with a fraction pod and a pod on a slice, both of the queue vision."""
    idle.add_tenant("half", fraction="0.5", queue="vision", namespace="vision", node="shared")
    idle.add_tenant("slice", queue="vision", namespace="vision", node="dev")
    return idle


def test_no_namespace_becomes_privileged_without_consent(new_site):
    site = new_site(pools.NODES)
    site.add(pools.VISION_NAMESPACE)
    site.declare(**SLICED | {"allow": {}})
    assert (site.blockers(), site.consent_needed()) == (["privileged-namespaces"], PRIVILEGED)
    site.declare(**SLICED | {"allow": {"privileged_namespaces": ["fresh"]}})
    assert site.blockers() == ["privileged-namespaces"]
    plan = site.preflight(check_mode=True, with_charts=False)[1].plan
    assert names(plan, "Namespace vision", "baseline", "privileged")


def test_an_install_slices_one_pool_and_leaves_nothing_to_do(idle):
    assert offered(idle) == {"cpu": 0, "shared": 2, "whole": 2, "dev": 8}
    assert levels(idle) == [("privileged", "baseline"), ("privileged", "unlabelled")]
    assert not idle.has_work()


def test_a_pool_with_fractions_cannot_be_sliced(busy):
    busy.declare(
        **SLICED | {"pools": [pool | {"kind": "time_sliced", "replicas": 4} for pool in SLICED["pools"]]}
    )
    finding = busy.finding("fractions-on-slices")
    assert "fractions-on-slices" in busy.blockers()
    assert (finding.pool, "vision/half" in finding.message) == ("shared", True)


def test_another_replica_count_under_a_running_pod_needs_consent(busy):
    busy.declare(**pools.THREE_SLICES)
    assert busy.consent_needed() == {"time_slicing": "dev=3"}
    (disruption,) = busy.plan().disruptions
    assert [line.partition(": ")[2] for line in disruption.details] == ["dev (4 -> 3)", "vision/slice"]


@pytest.mark.parametrize(
    ("queues", "target"),
    [
        ([SCIENCE], "vision:removed"),
        ([SCIENCE, VISION | {"parent": "default-parent-queue"}], "vision:under:default-parent-queue"),
        ([SCIENCE | {"parent": "default-parent-queue"}, VISION], "science:under:default-parent-queue"),
        ([SCIENCE, VISION, {"name": "faces", "parent": "vision"}], "vision:parent"),
    ],
)
def test_a_queue_with_workloads_is_not_moved_or_dropped_without_consent(busy, queues, target):
    busy.declare(**SLICED | {"queues": queues})
    assert busy.consent_needed() == {"queue_change": target}
    (disruption,) = busy.plan().disruptions
    assert disruption.details[0].endswith(": vision/half, vision/slice")


def test_leaving_the_mode_and_the_slices_needs_consent_only_under_pods(idle, request):
    idle.declare(**pools.UNSLICED)
    assert idle.consent_needed() == {}
    assert request.getfixturevalue("busy").consent_needed() == pools.CONSENT_TO_UNSLICE


def test_idle_nodes_and_queues_go_there_and_back_without_consent(idle):
    idle.declare(**pools.UNSLICED)
    idle.deploy()
    assert (offered(idle)["dev"], levels(idle)) == (2, [("baseline", None), (None, None)])
    idle.declare(**pools.THREE_SLICES)
    idle.deploy()
    assert (offered(idle)["dev"], levels(idle)[0]) == (6, ("privileged", "baseline"))


def test_uninstall_undoes_levels_profiles_and_the_policy(idle):
    idle.deploy("uninstall")
    assert levels(idle) == [("baseline", None), (None, None)]
    assert (profile(idle), idle.releases(), idle.cluster.list(kinds.ADMISSION_POLICY)) == (None, {}, [])
