"""The rules and the gate for time-sliced pools and Karpenter."""

import pytest

from aliquot.deploy.gates import gpu_pools
from aliquot.deploy.gates.waiting import GateContext
from aliquot.kube import kinds
from aliquot.model.finding import Level
from aliquot.upstream.node_labels import PROFILE_LABEL
from aliquot.util import objects
from aliquot.values import time_slicing
from tests.deploy.support import node
from tests.naming import names

DEV = {"name": "dev", "kind": "time_sliced", "selector": {"pool": "dev"}, "replicas": 4, "autoscaled": True}
SCALED = DEV | {"karpenter": {"gpu_counts": [1]}}
OURS = {PROFILE_LABEL: "aliquot-time-sliced-4"}


def node_pool(labels, requirements=()):
    template = {"metadata": {"labels": labels}, "spec": {"requirements": list(requirements)}}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "np"},
        "spec": {"template": template},
    }


def profiles(text):
    metadata = {"name": "mine", "namespace": "gpu-operator"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"quarters": text}}


IN_DEV = {"pool": "dev"}
SLICED = {"labels": IN_DEV | {"nvidia.com/gpu.count": "1"}, "allocatable": {"nvidia.com/gpu": "4"}}
MINE = {"gpu_operator_values": {"devicePlugin": {"config": {"name": "mine"}}}}
UNSLICED = {"name": "dev", "selector": IN_DEV, "autoscaled": True}
FRACTIONAL = UNSLICED | {"kind": "fractional"}
BY_REQUIREMENT = node_pool(OURS, [{"key": "pool", "operator": "In", "values": ["dev"]}])
KARPENTER = "karpenter-node-pools"
BLOCKED = {
    "no-profile-label": (node_pool(IN_DEV), SCALED, {}, KARPENTER),
    "an-old-profile-label": (BY_REQUIREMENT, SCALED | {"replicas": 8}, {}, KARPENTER),
    "no-overlay": (node_pool(IN_DEV | OURS), DEV, {}, KARPENTER),
    "slices-for-fractions": (node_pool(IN_DEV | OURS), FRACTIONAL, {}, KARPENTER),
    "a-sliced-fractional-node": (node("n", **SLICED), FRACTIONAL, {}, "double-sharing"),
    "no-count-label": (
        node("n"),
        DEV | {"karpenter": {"gpu_counts": [1, 2]}},
        {"platform": "auto"},
        "charts",
    ),
    "a-foreign-profile": (node("n", labels=IN_DEV | {PROFILE_LABEL: "mps"}), DEV, {}, "foreign-profile"),
    "a-missing-profile": (profiles(""), DEV, MINE, "slicing-profile"),
    "other-replicas": (
        profiles(time_slicing.profile_text(2)),
        DEV | {"profile": "quarters"},
        MINE,
        "slicing-profile",
    ),
}


@pytest.fixture
def bare(bare):
    for kind in (kinds.NODE_POOL, kinds.NODE_OVERLAY):
        bare.add_crd(kind)
    return bare


def levels_in_dev(site, **options):
    return [(each.id, each.level) for each in site.findings(**options) if each.pool == "dev"]


@pytest.mark.parametrize(("manifest", "pool", "variables", "rule"), BLOCKED.values(), ids=BLOCKED)
def test_a_pool_that_cannot_work_has_one_blocker(bare, manifest, pool, variables, rule):
    bare.declare(pools=[pool], **variables)
    bare.add(manifest)
    assert bare.blockers(with_charts=rule == "charts") == [rule]


def test_the_next_step_for_a_node_pool_names_the_label_to_set(bare):
    bare.declare(pools=[SCALED | {"replicas": 8}])
    bare.add(BY_REQUIREMENT)
    assert f"{PROFILE_LABEL}: aliquot-time-sliced-8" in bare.finding(KARPENTER).next_step


def test_a_pool_that_is_set_up_right_has_no_finding(bare):
    bare.declare(pools=[SCALED | {"profile": "quarters"}], **MINE)
    bare.add(node_pool(IN_DEV | {PROFILE_LABEL: "quarters"}), profiles(time_slicing.profile_text(4)))
    assert bare.findings(with_charts=True) == []


@pytest.mark.parametrize(("limit", "expected"), [(0, []), (2, [(KARPENTER, Level.WARNING)]), ("4", [])])
def test_a_gpu_limit_below_the_slices_of_one_node_is_a_warning(bare, limit, expected):
    bare.declare(pools=[SCALED])
    limited = node_pool(IN_DEV | OURS)
    limited["spec"]["limits"] = {"nvidia.com/gpu": limit}
    bare.add(limited)
    assert (bare.blockers(), levels_in_dev(bare)) == ([], expected)


def test_a_sliced_node_in_an_exclusive_pool_is_a_warning(bare):
    bare.declare(pools=[UNSLICED | {"kind": "exclusive"}])
    bare.add(node("n", **SLICED))
    assert (bare.blockers(), levels_in_dev(bare)) == ([], [("sliced-exclusive", Level.WARNING)])


def test_the_gate_wants_gpus_times_replicas_and_an_overlay_that_karpenter_accepts(bare):
    bare.declare(pools=[SCALED])
    plan = bare.plan()
    metadata = {"name": "ours", "labels": {"app.kubernetes.io/instance": "gpu-pools"}}
    conflict = {"type": "ValidationSucceeded", "status": "False", "reason": "Conflict"}
    overlay = {"apiVersion": kinds.NODE_OVERLAY.api_version, "kind": "NodeOverlay", "metadata": metadata}
    stuck = node("stuck", **SLICED | {"allocatable": {"nvidia.com/gpu": "1"}})

    bare.add(node("good", **SLICED), stuck, overlay | {"status": {"conditions": [conflict]}})

    short, refused = gpu_pools.gate(GateContext(bare.cluster, plan.spec, plan.wiring))

    assert (short.subject, short.seen) == (f"node {objects.name(stuck)}", "1")
    assert names(short.expected, "4 nvidia.com/gpu", 1, 4)
    assert (refused.subject, refused.seen) == ("NodeOverlay ours", "False, Conflict")
