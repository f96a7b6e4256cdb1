"""Which nodes with the admission taint the suite sends its probes to, decided on objects in memory."""

from datetime import UTC, datetime

import pytest

from aliquot.suite import node_eligibility
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.options import Options
from aliquot.suite.runner import catalogue
from aliquot.suite.runner.node_choice import choose_nodes
from aliquot.suite.timeouts import Timeouts
from tests.admission import admission_node

WITH_A_GPU = {"labels": {"nvidia.com/gpu.memory": "40960"}, "allocatable": {"nvidia.com/gpu": "1"}}
CLOSED = {"a": "Proving", "b": "WaitingForStack", "c": "ProofFailed", "d": "Quarantined", "e": None}


@pytest.fixture
def eligible(memory):
    """Return a function that gives the nodes for the proof, the best first. Of them only gpu-1 is open."""
    memory.install(node_admission=True)
    memory.add(*(admission_node(name, reason, tainted=True, **WITH_A_GPU) for name, reason in CLOSED.items()))
    (proof,) = (each for each in catalogue.checks() if each.id == "memory.past-share")

    def choose(*named):
        cluster = ClusterUnderTest(memory.cluster, memory.spec(), Options(nodes=named))
        return list(choose_nodes(cluster, proof, {}).eligible)

    return choose


def test_closed_nodes_come_after_open_ones_and_those_being_admitted_only_if_named(memory, eligible):
    assert eligible() == ["gpu-1", "c", "d", "e"]
    assert eligible("a", "b") == ["a", "b"]
    memory.declare()
    assert eligible() == ["gpu-1"]


@pytest.mark.parametrize(("is_on", "tainted"), [(True, True), (True, False), (False, True)])
def test_a_new_node_of_a_fixed_pool_is_excused_its_missing_stack_only_while_it_is_closed(
    memory, is_on, tainted
):
    memory.declare(node_admission=is_on)
    spec, node = memory.spec(), admission_node("new", tainted=tainted)
    node["metadata"]["creationTimestamp"] = datetime.now(UTC).isoformat()

    assert node_eligibility.is_joining(node, spec.pools[0], Timeouts(), spec) == (is_on and tainted)
