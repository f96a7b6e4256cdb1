"""What a real Karpenter buys for each kind of pool, and what preflight, the gate and the suite make of its objects."""

import pytest

from aliquot.cluster import nodes
from aliquot.errors import RefusedError
from aliquot.kube import kinds
from aliquot.upstream.node_labels import PROFILE_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.lab.driver import eventually
from tests.real_parts.karpenter.cloud import GPU, NAMESPACE, POOLS, SCALING_NAMESPACE, manifest, node_pool

FOUR = ["a", "b", "c", "d"]


def bought(cloud):
    """Return the instance type of each NodeClaim, and the GPUs that Karpenter planned for it."""
    return sorted(
        (
            objects.labels(each).get("node.kubernetes.io/instance-type"),
            dig(each, "spec.resources.requests").get(GPU),
        )
        for each in cloud.claims()
    )


def offered(cloud, name):
    return nodes.allocatable_gpus(cloud.cluster.get(kinds.NODE, name))


def test_four_slices_buy_one_node_and_a_fifth_buys_the_next(cloud):
    cloud.submit("dev", *FOUR)
    cloud.start_karpenter(node_pool("dev"))

    (node,) = set(cloud.running(*FOUR))
    assert (bought(cloud), offered(cloud, node)) == ([("1-gpu", "4")], 4)

    cloud.submit("dev", "fifth")
    assert cloud.running("fifth") != [node]
    assert bought(cloud) == [("1-gpu", "1"), ("1-gpu", "4")]


def test_without_the_overlays_four_slices_buy_four_nodes(cloud):
    with cloud.without_overlays():
        cloud.submit("dev", *FOUR)
        cloud.start_karpenter(node_pool("dev"))
        for name in FOUR:
            cloud.event("Nominated", name)

        assert [dig(each, "spec.resources.requests")[GPU] for each in cloud.claims()] == ["1"] * 4


def test_each_node_size_has_its_own_overlay(cloud):
    names = [f"pod-{number}" for number in range(10)]
    cloud.submit("dev", *names)
    cloud.start_karpenter(node_pool("dev", gpus=(1, 4)))

    (node,) = set(cloud.running(*names))
    assert (bought(cloud), offered(cloud, node)) == ([("4-gpu", "10")], 16)


def test_each_exclusive_pod_buys_its_own_node(cloud):
    cloud.submit("whole", "a", "b")
    cloud.start_karpenter(node_pool("whole"), node_pool("dev"))

    placed = set(cloud.running("a", "b"))
    assert (bought(cloud), [offered(cloud, node) for node in placed]) == ([("1-gpu", "1")] * 2, [1, 1])


def test_two_halves_on_an_empty_pool_get_one_gpu_node_through_a_scaling_pod(cloud):
    cloud.start_adjuster()
    cloud.submit("shared", "a", "b", fraction="0.5")
    (scaling,) = eventually(lambda: cloud.cluster.list(kinds.POD, SCALING_NAMESPACE))
    cloud.start_karpenter(node_pool("shared", gpus=(0, 1)))

    cloud.event("Nominated", objects.name(scaling), SCALING_NAMESPACE)
    assert len(set(cloud.running("a", "b"))) == 1
    assert bought(cloud) == [("1-gpu", "1")]
    cards = {objects.labels(pod)["runai-gpu-group"] for pod in cloud.cluster.list(kinds.POD, NAMESPACE)}
    assert len(cards) == 1
    eventually(lambda: not cloud.cluster.list(kinds.POD, SCALING_NAMESPACE))


def test_without_the_scale_adjuster_a_fraction_buys_a_node_with_no_gpu(cloud):
    cloud.submit("shared", "a", fraction="0.5")
    cloud.start_karpenter(node_pool("shared", gpus=(0, 1)))

    cloud.claim_with("Launched", "Launched")
    assert bought(cloud) == [("0-gpu", None)]


def test_the_suite_scales_an_empty_pool_up_and_judges_the_bought_nodes(cloud):
    cloud.start_karpenter(*(node_pool(pool["name"]) for pool in POOLS))
    cloud.start_adjuster()
    cloud.submit("dev", "slice")
    cloud.submit("whole", "whole")
    cloud.running("slice", "whole")
    for name in ("slice", "whole"):
        cloud.cluster.delete(kinds.POD, name, NAMESPACE)

    report = cloud.site.conform(
        "--profile=full", "--opt-in=scale-up", "--check=scheduling.scale-from-zero", "--check=pools.*"
    )

    outcomes = {each["id"]: each["outcome"] for each in report["checks"]}
    assert [outcomes[each] for each in ("scheduling.scale-from-zero", "pools.slices", "pools.exclusive")] == [
        "passed"
    ] * 3
    assert len(cloud.claims()) == 3


def test_preflight_refuses_a_node_pool_that_karpenter_could_not_slice(cloud):
    cloud.start_karpenter(node_pool("dev", labels={}))
    with pytest.raises(RefusedError, match=f"Put {PROFILE_LABEL}: aliquot-time-sliced-4 in"):
        cloud.site.preflight()

    cloud.submit("dev", "a", "b")
    eventually(lambda: len(cloud.claims()) == 2)


def test_a_gpu_limit_counts_slices_and_preflight_warns_of_one_that_no_node_fits_under(cloud):
    cloud.submit("dev", "a")
    cloud.start_karpenter(node_pool("dev", limits={GPU: 2}))

    cloud.event("FailedScheduling", "a")
    assert cloud.claims() == []
    assert any("a limit of 2" in remark for remark in cloud.site.preflight()[1].remarks)

    cloud.cluster.patch(kinds.NODE_POOL, "dev", {"spec": {"limits": {GPU: 4}}})
    cloud.event("Nominated", "a")
    assert not any("karpenter" in remark for remark in cloud.site.preflight()[1].remarks)


def test_the_gate_fails_on_an_overlay_that_karpenter_rejects(cloud):
    cloud.start_karpenter(node_pool("dev"))
    assert cloud.gate() == ([], [])

    # Of two overlays with the same weight, Karpenter takes the one whose name sorts last.
    rival = manifest(kinds.NODE_OVERLAY, "zzz", spec={"requirements": [], "capacity": {GPU: "2"}})
    with cloud.site.having(rival):
        assert all("saw False, Conflict" in each for each in eventually(lambda: cloud.gate()[0]))
    eventually(lambda: not cloud.gate()[0])
