"""What a real Karpenter buys when its NodePool gives each node the admission taint as a startup taint."""

from contextlib import nullcontext

import pytest

from aliquot.cluster import nodes
from aliquot.cluster.node_admission import AdmissionReason, taint
from aliquot.inventory.loader import load_spec
from aliquot.kube import kinds
from aliquot.nodes import nominations
from aliquot.nodes.admitter import admit_nodes
from aliquot.nodes.rules import AdmitOptions
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.lab.driver import eventually
from tests.real_parts.karpenter.cloud import NAMESPACE, POOL_LABEL, TAINT, node_pool

KEY = "aliquot.dev/unproved"
WITNESS_POOLS = {"shared": "whole", "whole": "shared", "dev": "whole"}
"""For each pool under test, another one in which a new pod shows that Karpenter has run."""


@pytest.fixture(scope="module", autouse=True)
def admission(installed):
    installed.install(node_admission=True)
    yield
    installed.install()


def claims_of(cloud, pool):
    return [each for each in cloud.claims() if objects.labels(each)[POOL_LABEL] == pool]


def await_a_batch(cloud, pool):
    """Return once Karpenter has weighed all waiting pods again, which a new pod for another pool makes it do."""
    bought = len(claims_of(cloud, pool))
    cloud.submit(pool, f"witness-{bought}")
    eventually(lambda: len(claims_of(cloud, pool)) > bought)


def buy_a_closed_node(cloud, pool, gpus):
    """Start Karpenter for the pods that wait, and return the name of the node once it offers its GPUs."""
    cloud.start_karpenter(
        node_pool(pool, gpus=(gpus,), startupTaints=[taint(KEY)]), node_pool(WITNESS_POOLS[pool])
    )
    cloud.machines.may_boot.set()
    name = dig(cloud.claim_with("Initialized", "StartupTaintsExist"), "status.nodeName")
    eventually(lambda: nodes.allocatable_gpus(cloud.cluster.get(kinds.NODE, name)), 180)
    return name


def admit(cloud, name):
    spec = load_spec(cloud.site.inventory, "lab")
    (result,) = admit_nodes(cloud.cluster, spec, AdmitOptions(nodes=(name,), timeout=180), print)
    assert result.reason is AdmissionReason.PROVED, result.text


def admit_slowly(cloud, pool, name, monkeypatch):
    """Admit the node, and have Karpenter weigh the waiting pods while the probes hold its GPU."""
    clean_up, held = NodeUnderTest.clean_up, []

    def after_a_batch(node, **options):
        if node.probes:
            await_a_batch(cloud, WITNESS_POOLS[pool])
            held.append(node.name)
        clean_up(node, **options)

    monkeypatch.setattr(NodeUnderTest, "clean_up", after_a_batch)
    admit(cloud, name)
    assert name in held


@pytest.mark.parametrize(
    ("pool", "tenants", "fraction"),
    [("shared", "ab", "0.5"), ("shared", "a", None), ("whole", "a", None), ("dev", "abcd", None)],
    ids=["two-halves", "a-whole-gpu-among-fractions", "a-whole-gpu", "four-slices"],
)
def test_tenants_that_wait_for_a_closed_node_buy_no_second_one_and_land_on_it(
    cloud, pool, tenants, fraction, monkeypatch
):
    cloud.start_adjuster()
    cloud.submit(pool, *tenants, fraction=fraction)
    name = buy_a_closed_node(cloud, pool, gpus=1)

    await_a_batch(cloud, WITNESS_POOLS[pool])
    (claim,) = claims_of(cloud, pool)
    assert not any(dig(cloud.cluster.get(kinds.POD, each, NAMESPACE), "spec.nodeName") for each in tenants)

    admit_slowly(cloud, pool, name, monkeypatch)
    assert set(cloud.running(*tenants)) == {name}
    await_a_batch(cloud, WITNESS_POOLS[pool])
    assert len(claims_of(cloud, pool)) == 1
    eventually(lambda: objects.holds(cloud.cluster.get(kinds.NODE_CLAIM, objects.name(claim)), "Initialized"))


def test_the_proof_buys_no_second_node_if_the_first_has_a_gpu_to_spare(cloud):
    cloud.submit("whole", "a", "b", "c")
    name = buy_a_closed_node(cloud, "whole", gpus=4)

    admit(cloud, name)

    assert set(cloud.running("a", "b", "c")) == {name}
    await_a_batch(cloud, WITNESS_POOLS["whole"])
    assert len(claims_of(cloud, "whole")) == 1


def test_without_a_nomination_the_proof_buys_one_more_node(cloud, monkeypatch):
    monkeypatch.setattr(nominations, "keeping_room", lambda *_: nullcontext())
    cloud.submit("whole", "a")
    name = buy_a_closed_node(cloud, "whole", gpus=1)

    admit_slowly(cloud, "whole", name, monkeypatch)

    assert len(claims_of(cloud, "whole")) == 2


def test_as_a_plain_taint_it_buys_no_node_at_all_and_preflight_warns(cloud):
    cloud.submit("whole", "a")
    cloud.start_karpenter(node_pool("whole", taints=[TAINT, taint(KEY)]))

    cloud.event("FailedScheduling", "a")
    assert cloud.claims() == []
    assert any(f"has {KEY} among its taints" in each for each in cloud.site.preflight()[1].remarks)
