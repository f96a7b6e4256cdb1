"""The rules about GPU nodes."""

import pytest

from aliquot.model.finding import Level
from aliquot.util.trees import dig
from tests.deploy.preflight.nodes import DRIVER, HOST_DRIVER_595, POOLS
from tests.deploy.support import node
from tests.naming import names

UNFIT = {
    "old-host-driver": (node("unfit", labels=HOST_DRIVER_595), "host-driver"),
    "no-memory-label": (node("unfit", labels={DRIVER: "615.71.09"}), "gpu-memory-label"),
    "mig": (node("unfit", labels={"nvidia.com/mig.config": "all-1g.5gb"}), "double-sharing"),
    "time-slicing": (
        node("unfit", labels={"nvidia.com/gpu.count": "1"}, allocatable={"nvidia.com/gpu": "4"}),
        "double-sharing",
    ),
}


@pytest.mark.parametrize(("unfit", "rule"), UNFIT.values(), ids=UNFIT)
def test_a_node_that_cannot_take_fractions_is_named(bare, unfit, rule):
    bare.add(unfit)
    assert bare.blockers() == [rule]
    assert bare.finding(rule).message.startswith("unfit: ")


def test_bottlerocket_cannot_take_fractions(bare):
    bare.add(node("n", osImage="Bottlerocket OS 1.50.0 (aws-k8s-1.34-nvidia)"))
    assert bare.blockers() == ["gpu-delivery"]


def test_an_unfit_node_is_fine_in_an_exclusive_pool_or_when_it_is_dead(bare):
    bare.declare(pools=POOLS)
    bare.add(
        node("good", labels={"pool": "shared"}),
        node("dead", labels={"pool": "shared", **HOST_DRIVER_595}, ready=False),
        node("old", labels={"pool": "whole", **HOST_DRIVER_595}),
    )
    (note,) = bare.findings()
    assert (note.id, note.level, note.pool) == ("pool-nodes", Level.NOTE, "shared")
    assert names(note.message, "dead", "NotReady")


def test_zero_nodes_is_normal_only_for_an_autoscaled_pool(bare):
    bare.declare(pools=POOLS[:1])
    assert bare.blockers() == ["pool-nodes"]
    bare.declare(pools=[POOLS[0] | {"autoscaled": True}])
    plan, _ = bare.preflight()
    assert dig(plan.steps["kai_scheduler"].values, "global.clusterAutoscaling") is True


def test_gpu_nodes_with_two_kinds_of_image_are_refused(bare):
    bare.declare(sharing_mode="HamiCore")
    bare.add(node("a"), node("b"), node("c", osImage="Amazon Linux 2023.9"))
    assert bare.blockers() == ["node-image"]
    assert bare.finding("node-image").message.startswith("c: ")
