"""What `aliquot fit` predicts for a manifest is what the real KAI then does with it."""

import json
import sys

import pytest

from aliquot.util import objects
from tests.fit.support import IMAGE, gang, pod, template, workload
from tests.rig.pods import HALF, Tenant
from tests.rig.sites import wait_for
from tests.rig.test_why import queue

APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"labelSelector": {"matchLabels": {"app": "api"}}, "topologyKey": "kubernetes.io/hostname"}
        ]
    }
}
WHOLE = {"runtimeClassName": "nvidia"}
HOLDERS = [pod({"gpu-fraction": "0.7"}, name=f"holder-{each}") for each in range(3)]

# The node has three GPUs, and the queue vision a quota of 3. Each case has the pods that run before, the manifest,
# the outcome, the first id and the number of pods that start at once.
CASES = {
    "half": ([], pod(), "start", None, 1),
    "six halves": ([], workload("Deployment", replicas=6), "start", None, 6),
    "gang that fits": ([], gang(3, 3, template({}, gpus=1, **WHOLE)), "start", None, 3),
    "misspelt key": ([], pod({"gpu_fraction": "0.5"}), "start", "request-misspelt", 1),
    "newer key": (
        [],
        pod({"nvidia.com/container.main.gpu-memory.request": "4Gi"}),
        "start",
        "request-unsupported",
        1,
    ),
    "other scheduler": ([], pod(schedulerName="default-scheduler"), "start", "wrong-scheduler", 1),
    "memory in pieces": (HOLDERS, pod(), "wait", "gpus-full", 0),
    "queue at its limit": ([pod(name="holder-0", queue="slim")], pod(queue="slim"), "wait", "queue-limit", 0),
    "invalid request": (
        [],
        workload("Job", template({"gpu-fraction": "50%"})),
        "never",
        "request-invalid",
        0,
    ),
    "no quota": ([], workload("Deployment", template(queue="default-queue")), "never", "queue-quota", 0),
    "missing queue": ([], pod(queue="visoin"), "never", "queue-missing", 0),
    "parent queue": ([], pod(queue="default-parent-queue"), "never", "queue-not-leaf", 0),
    "whole card by memory": ([], pod({"gpu-memory": "40960"}), "never", "request-too-large", 0),
    "selector": ([], pod(nodeSelector={"example.dev/pool": "none"}), "never", "no-matching-node", 0),
    "node pool": ([], pod(labels={"kai.scheduler/node-pool": "east"}), "never", "shard-missing", 0),
    "topology": (
        [],
        pod(HALF | {"kai.scheduler/topology": "racks", "kai.scheduler/topology-required-placement": "rack"}),
        "never",
        "topology-missing",
        0,
    ),
    "short gang": ([], gang(2, 3), "never", "gang-incomplete", 0),
    "large gang": ([], gang(4, 4, template({}, gpus=1, **WHOLE)), "never", "gang-does-not-fit", 0),
    "anti-affinity": (
        [],
        workload("Deployment", template(affinity=APART), replicas=2),
        "never",
        "too-many-replicas",
        1,
    ),
}


@pytest.fixture(scope="module")
def namespace(real):
    real.kubectl("create", "--filename=-", stdin=queue("slim", limit=0.5))
    with real.namespace("fit") as name:
        yield name
    real.kubectl("delete", "queues.scheduling.run.ai", "slim")


@pytest.fixture
def tenant(real, namespace):
    yield Tenant(real, namespace)
    real.kubectl("delete", "deployments,jobs", "--all", "-n", namespace)
    real.kubectl("delete", "pods", "--all", "-n", namespace)
    wait_for("free GPUs", lambda: not real.items("pods", "-n", "kai-resource-reservation"))
    wait_for("idle queues", lambda: not any(map(booked, real.items("queues.scheduling.run.ai"))))


def booked(item):
    return item.get("status", {}).get("allocated", {}).get("nvidia.com/gpu", "0") != "0"


def for_rig(tenant, item):
    """Return the manifest with the tenant's namespace, and with containers that idle there."""
    item = json.loads(json.dumps(item))
    item["metadata"]["namespace"] = tenant.namespace
    item["spec"].get("template", item)["spec"]["terminationGracePeriodSeconds"] = 1
    for container in objects.containers(item):
        assert container["image"] == IMAGE
        container |= tenant.container(container["name"])
    return json.dumps(item)


@pytest.mark.parametrize(("before", "manifest", "outcome", "cause", "at_once"), CASES.values(), ids=CASES)
def test_what_is_predicted_happens(tenant, before, manifest, outcome, cause, at_once):
    site, text = tenant.site, for_rig(tenant, manifest)
    for holder in before:
        tenant.submit(for_rig(tenant, holder))
        own = objects.labels(tenant.running(objects.name(holder)))["kai.scheduler/queue"]
        wait_for("its booking", lambda own=own: booked(site.get("queues.scheduling.run.ai", own)))

    done = site.run(
        sys.executable,
        "-m",
        "aliquot",
        "fit",
        "-",
        "--json",
        "-i",
        site.inventory,
        "--cluster=rig",
        stdin=text,
    )
    (predicted,) = json.loads(done.stdout)["workloads"]
    found = [each["id"] for each in predicted["problems"] + predicted["waiting"]]
    assert (predicted["outcome"], found[:1], predicted["start_now"]) == (
        outcome,
        [cause] if cause else [],
        at_once,
    )

    def pods():
        return [
            each for each in site.items("pods", "-n", tenant.namespace) if "holder" not in objects.name(each)
        ]

    def running():
        return sum(objects.holds(each, "Ready") for each in pods())

    def is_turned_down():
        reasons = {each["reason"] for each in site.items("events", "-n", tenant.namespace)}
        is_unschedulable = any(
            objects.condition(each, "PodScheduled").get("status") == "False" for each in pods()
        )
        return (
            is_unschedulable
            or {"request-invalid": "FailedCreate", "gang-incomplete": "NotReady"}.get(cause) in reasons
        )

    tenant.submit(text)
    wait_for(f"{at_once} running pods", lambda: running() == at_once)
    if outcome == "start":
        has_fraction = any("runai-gpu-group" in objects.labels(each) for each in pods())
        assert has_fraction == (cause is None and HALF.items() <= objects.annotations(pods()[0]).items())
        return
    if (
        cause == "shard-missing"
    ):  # No scheduler looks at it, so a later pod has to show that one has had the time.
        tenant.submit(for_rig(tenant, pod({}, name="holder-0")))
        tenant.running("holder-0")
    else:
        wait_for("KAI's refusal", is_turned_down)
    assert sum("nodeName" in each["spec"] for each in pods()) == at_once
    if outcome == "wait":
        site.kubectl("delete", "pod", "holder-0", "-n", tenant.namespace)
        wait_for("the pod to run", running)
