"""`aliquot why` understands what a real Karpenter writes. Each test runs it live, and again on kubectl's output."""

import json
from contextlib import contextmanager

import pytest

from aliquot.kube import kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.lab.driver import eventually
from tests.real_parts.karpenter.cloud import (
    GPU,
    NODE_CLASS,
    POOL_LABEL,
    SCALING_NAMESPACE,
    TAINT,
    manifest,
    named,
    node_class_ref,
    node_pool,
)

BOOTING = {"key": "example.dev/booting", "effect": "NoSchedule"}


def expect(answers, cause, words="", verdict="cause"):
    for answer in answers:
        text = json.dumps(answer, indent=1)
        assert (named(answer)[:1], answer["verdict"]) == ([cause] if cause else [], verdict), text
        assert words in text


def claim(pool, *, node_class="default", instance_type="1-gpu"):
    """Return a NodeClaim for Karpenter to launch. The KWOK provider fails only on one that names what is not there."""
    wanted = {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": [instance_type]}
    metadata = {"name": f"{pool}-x7k2p", "labels": {"karpenter.sh/nodepool": pool, POOL_LABEL: pool}}
    spec = {"nodeClassRef": node_class_ref(node_class), "requirements": [wanted]}
    return manifest(kinds.NODE_CLAIM, "", metadata=metadata, spec=spec)


@contextmanager
def adjuster_off(cloud):
    def enable(value):
        changes = {"spec": {"nodeScaleAdjuster": {"service": {"enabled": value}}}}
        cloud.cluster.patch(kinds.KAI_CONFIG, "kai-config", changes)
        eventually(
            lambda: value == bool(cloud.cluster.get(kinds.DEPLOYMENT, "node-scale-adjuster", "kai-scheduler"))
        )

    enable(False)
    try:
        yield
    finally:
        enable(True)


def test_a_node_is_expected_then_coming_and_then_the_pod_is_fine(cloud):
    cloud.cluster.create(node_pool("dev"))
    cloud.submit("dev", "work")
    expect(cloud.why("work")[:1], "node-expected", "NodePool dev", "waiting")
    expect(cloud.why_later("work", 5)[:1], "autoscaler-idle", "no node is being started")

    cloud.start_karpenter()
    cloud.claim_with("Initialized", "NodeNotReady")
    expect(cloud.why("work"), "node-coming", "not yet Initialized (NodeNotReady", "waiting")

    cloud.running("work")
    expect(cloud.why("work"), None, verdict="ok")


def test_a_node_is_coming_for_a_fraction(cloud):
    cloud.start_karpenter(node_pool("shared"))
    cloud.start_adjuster()
    cloud.submit("shared", "work", fraction="0.5")

    cloud.event("Nominated", "team-work", SCALING_NAMESPACE)
    expect(cloud.why("work"), "node-coming", "Event Nominated", "waiting")


def test_machines_that_never_join(cloud):
    with cloud.site.having(manifest(NODE_CLASS, "slow", spec={"nodeRegistrationDelay": "10h"})):
        cloud.start_karpenter(node_pool("whole", node_class="slow"))
        cloud.submit("whole", "work")
        cloud.claim_with("Registered", "NodeNotFound")
        expect(cloud.why("work"), "node-coming", "not yet Registered", "waiting")

        for _ in range(2):  # Karpenter gives a machine 15 minutes, and marks the NodePool after two failures
            late = cloud.claim_with("Registered", "NodeNotFound")
            objects.condition(late, "Registered")["lastTransitionTime"] = "2020-01-01T00:00:00Z"
            changes = json.dumps({"status": {"conditions": late["status"]["conditions"]}})
            name = objects.name(late)
            cloud.kubectl("patch", "nodeclaim", name, "--subresource=status", "--type=merge", "-p", changes)
            eventually(lambda name=name: not cloud.cluster.get(kinds.NODE_CLAIM, name))
        cloud.claim_with("Registered", "NodeNotFound")
        expect(cloud.why("work"), "node-coming", "RegistrationFailed", "unknown")


@pytest.mark.parametrize(
    ("template", "reason", "advice"),
    [
        ({"taints": [TAINT, BOOTING]}, "ResourceNotRegistered", "the device plugin is not"),
        ({"startupTaints": [BOOTING]}, "StartupTaintsExist", "startup taint"),
    ],
    ids=["undeclared-taint", "startup-taint"],
)
def test_a_node_that_joins_and_never_becomes_ready(cloud, template, reason, advice):
    cloud.start_karpenter(node_pool("whole", **template))
    cloud.machines.may_boot.set()
    cloud.submit("whole", "work", tolerations=[{"operator": "Exists"}])

    cloud.claim_with("Initialized", reason)
    expect(cloud.why("work"), "node-coming", reason, "waiting")
    expect(cloud.why_later("work", 20), "node-stuck", advice)


def test_a_launch_that_fails_and_is_retried(cloud):
    cloud.start_karpenter(node_pool("whole"))
    cloud.cluster.create(claim("whole", instance_type="retired"))
    cloud.claim_with("Launched", "LaunchFailed")
    cloud.submit("whole", "work")

    expect(cloud.why("work"), "node-launch-failed", "instance type not found")


def test_a_launch_that_finds_no_capacity_is_forgotten_once_another_succeeds(cloud):
    cloud.start_karpenter(node_pool("whole"))
    cloud.cluster.create(claim("whole", node_class="absent"))
    cloud.event("InsufficientCapacityError", "whole-x7k2p", "default")
    eventually(lambda: not cloud.claims())
    cloud.stop_programs()
    cloud.submit("whole", "work")
    expect(cloud.why("work"), "node-launch-failed", "insufficient capacity")

    cloud.cluster.patch(kinds.NODE_POOL, "whole", {"spec": {"limits": {GPU: 1}}})
    cloud.start_karpenter()
    cloud.running("work")
    cloud.submit("whole", "next")
    cloud.event("FailedScheduling", "next")
    expect(cloud.why("next"), "node-pool-limit")


@pytest.mark.parametrize(
    ("pool", "limits", "fitting", "words"),
    [
        ("whole", {GPU: 1}, 1, f"has 1 {GPU}, and a limit of 1"),
        ("whole", {"nodes": 1}, 1, "has 1 nodes, and a limit of 1"),
        ("whole", {"cpu": 40}, 1, "has 32 cpu, and a limit of 40"),
        ("dev", {GPU: 6}, 4, "counts slices"),
    ],
    ids=["gpus", "nodes", "less-than-a-node-left", "slices"],
)
def test_a_node_pool_at_its_limit(cloud, pool, limits, fitting, words):
    first = [f"first-{number}" for number in range(fitting)]
    cloud.submit(pool, *first)
    cloud.start_karpenter(node_pool(pool, limits=limits))
    cloud.running(*first)
    eventually(lambda: dig(cloud.cluster.get(kinds.NODE_POOL, pool), "status.resources.cpu") == "32")
    cloud.submit(pool, "work")

    cloud.event("FailedScheduling", "work")
    expect(cloud.why("work"), "node-pool-limit", words)


def test_the_last_node_under_a_limit_is_not_coming_for_a_pod_that_karpenter_refused(cloud):
    cloud.start_karpenter(node_pool("whole", limits={GPU: 1}))
    cloud.submit("whole", "first")
    cloud.claim_with("Launched", "Launched")
    cloud.submit("whole", "work")

    cloud.event("FailedScheduling", "work")
    expect(cloud.why("first"), "node-coming", verdict="waiting")
    expect(cloud.why("work"), "node-pool-limit")


def test_a_fraction_at_the_limit_and_one_with_no_adjuster_are_not_promised_the_full_node(cloud):
    cloud.start_karpenter(node_pool("shared", limits={GPU: 1}))
    cloud.submit("shared", "holder")
    cloud.running("holder")
    cloud.submit("shared", "work", fraction="0.5")

    cloud.event("Nominated", "work")  # to Karpenter the fraction needs no GPU, and fits the full node
    with adjuster_off(cloud):
        expect(cloud.why("work"), "no-scale-adjuster")
    cloud.start_adjuster()
    cloud.event("FailedScheduling", "team-work", SCALING_NAMESPACE)
    expect(cloud.why("work"), "node-pool-limit")


def test_a_node_with_no_gpu_is_not_the_one_that_a_fraction_waits_for(cloud):
    cloud.start_karpenter(node_pool("shared", gpus=(0, 1)))
    cloud.machines.may_boot.set()
    with adjuster_off(cloud):
        cloud.submit("shared", "work", fraction="0.5")
        cloud.claim_with("Initialized", "Initialized")
        expect(cloud.why("work"), "no-scale-adjuster")


def test_another_node_pools_limit_is_not_blamed_for_a_request_that_no_instance_type_meets(cloud):
    cloud.start_karpenter(node_pool("whole"), node_pool("shared", limits={GPU: 0}), node_pool("dev"))
    cloud.submit("whole", "work", gpus=8)

    assert "exceed limits" in cloud.event("FailedScheduling", "work")["message"]
    expect(cloud.why("work"), "autoscaler-idle", "no instance type")


def test_a_node_pool_that_is_not_ready(cloud):
    cloud.start_karpenter(node_pool("whole", node_class="absent"))
    cloud.submit("whole", "work")

    expect(cloud.why("work"), "autoscaler-idle", "NodeClassNotFound")


def test_a_node_pool_that_allows_no_instance_type(cloud):
    cloud.start_karpenter(node_pool("whole", gpus=[3]), node_pool("dev"))
    cloud.submit("whole", "work")

    cloud.event("FailedScheduling", "work")
    expect(cloud.why("work"), "autoscaler-idle", "NoCompatibleInstanceTypes")


def test_a_pod_that_no_node_pool_takes(cloud):
    cloud.start_karpenter(node_pool("whole"))
    cloud.submit("whole", "intolerant", tolerations=[])
    cloud.submit("whole", "picky", nodeSelector={POOL_LABEL: "whole", "nvidia.com/gpu.product": "NVIDIA-L4"})

    assert "does not have known values" in cloud.event("FailedScheduling", "picky")["message"]
    cloud.event("FailedScheduling", "intolerant")
    expect(cloud.why("intolerant"), "taint-not-tolerated", "NodePool whole has the taint")
    expect(cloud.why("picky"), "no-matching-node", "NodePool whole cannot start such a node")


def test_the_default_schedulers_events_are_not_taken_for_karpenters(cloud):
    cloud.start_karpenter(node_pool("whole"))
    cloud.submit("whole", "work", schedulerName="default-scheduler")

    cloud.event("Nominated", "work")
    expect(cloud.why("work"), "node-coming", "Event Nominated", "waiting")


def test_overlays_that_karpenter_ignores_because_its_feature_gate_is_off(cloud):
    with cloud.without_overlays():
        pass  # they lose the verdicts of earlier tests
    cloud.start_karpenter(node_pool("dev"), overlays=False)
    unmet, remarks = cloud.gate()
    assert (unmet, "turn on its feature gate NodeOverlay" in remarks[0]) == ([], True)
    cloud.submit("dev", "work", "other")

    eventually(lambda: len(cloud.claims()) == 2)
    expect(cloud.why("work"), "slice-count-unknown", "feature gate")
    cloud.running("work")
    expect(cloud.why("work"), "slice-count-unknown", "has no verdict", "ok")


def test_overlays_that_karpenter_rejects(cloud):
    rival = manifest(kinds.NODE_OVERLAY, "zzz", spec={"requirements": [], "capacity": {GPU: "1"}})
    with cloud.site.having(rival):
        cloud.start_karpenter(node_pool("dev"))
        cloud.submit("dev", "work", "other")

        eventually(lambda: len(cloud.claims()) == 2)
        expect(cloud.why("work"), "slice-count-unknown", "Conflict")
