"""The simulated kubelet, and the GPU Operator's stand-in on awkward nodes. Helm 3 does the installing."""

import pytest

from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import new
from aliquot_lab.lifecycle import NodeShape
from tests.lab.driver import REPORT, Driver, Refused, condition, eventually, python_pod
from tests.shared_labs import EMPTY, LabSpec

pytestmark = pytest.mark.lab(EMPTY)

TEAM = {"key": "team", "operator": "Exists"}
NODES = [
    NodeShape("cpu-1"),
    NodeShape("gpu-1", gpus=2, taints=["team=ml:NoSchedule"]),
    NodeShape("t4", 1, "Tesla T4", 15360, taints=["team=ml:NoSchedule"], host_driver="580.178.04"),
]
ECHO_STEPS = """
import os, pathlib, sys, time
print(pathlib.Path(sys.argv[1]).read_text(), os.environ["GREETING"], os.environ["NODE"])
while not (step := pathlib.Path(sys.argv[2]).read_text()):
    time.sleep(0.01)
print(step)
sys.exit(3)
"""


@pytest.fixture
def cluster(lab):
    return Driver(lab)


def container_state(cluster, pod, state):
    return eventually(lambda: cluster.pod(pod)["status"]["containerStatuses"][0]["state"][state])


def test_a_python_pod_gets_its_volumes_and_environment_and_its_log_can_be_followed(cluster):
    step = {"path": "step", "fieldRef": {"fieldPath": "metadata.annotations['step']"}}
    container = {
        "env": [
            {"name": "WHO", "valueFrom": {"configMapKeyRef": {"name": "words", "key": "who"}}},
            {"name": "GREETING", "value": "hello-$(WHO)-$$(WHO)"},
            {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        ],
        "volumeMounts": [{"name": "words", "mountPath": "/words"}, {"name": "steps", "mountPath": "/steps"}],
    }
    volumes = [
        {"name": "words", "configMap": {"name": "words"}},
        {"name": "steps", "downwardAPI": {"items": [step]}},
    ]
    cluster.create(
        python_pod(
            "echo",
            ECHO_STEPS,
            "/words/who",
            "/steps/step",
            container=container,
            volumes=volumes,
            nodeName="cpu-1",
        )
    )
    eventually(lambda: any(event["reason"] == "FailedMount" for event in cluster.all(kinds.EVENT, "default")))
    with pytest.raises(Refused, match="waiting to start: ContainerCreating"):
        cluster.log("echo")

    cluster.create(new(kinds.CONFIG_MAP, "words", "default", data={"who": "world"}))
    eventually(lambda: cluster.log("echo"))
    with cluster.open("GET", kinds.POD.path("default", "echo") + "/log?follow=true") as stream:
        assert stream.readline() == b"world hello-world-$(WHO) cpu-1\n"
        cluster.patch(kinds.POD, "echo", "default", {"metadata": {"annotations": {"step": "go"}}})
        assert stream.read() == b"go\n"

    assert container_state(cluster, "echo", "terminated")["exitCode"] == 3
    eventually(lambda: cluster.pod("echo")["status"]["phase"] == "Failed")
    assert cluster.log("echo", "tailLines=1") == "go\n"
    assert cluster.log("echo", "tailLines=0") == ""
    assert cluster.log("echo", "tailLines=9") == cluster.log("echo")
    with pytest.raises(Refused, match="sinceSeconds"):
        cluster.log("echo", "sinceSeconds=5")


def test_a_pod_that_ignores_its_deadline_is_killed(cluster):
    sleeper = "import time; time.sleep(600)"
    cluster.create(python_pod("late", sleeper, activeDeadlineSeconds=2, terminationGracePeriodSeconds=1))
    assert eventually(lambda: cluster.pod("late")["status"]["reason"]) == "DeadlineExceeded"
    assert container_state(cluster, "late", "terminated")["exitCode"] == 137


def test_a_crashing_container_restarts_and_keeps_its_previous_log(cluster):
    cluster.create(python_pod("crash", "raise SystemExit('broken')", restartPolicy="Always"))
    eventually(lambda: cluster.pod("crash")["status"]["containerStatuses"][0]["restartCount"])
    assert cluster.log("crash", "previous=true") == "broken\n"


def test_the_mirror_has_no_image_at_a_wrong_path(cluster):
    cluster.create(python_pod("lost", "", container={"image": f"{cluster.registry}/operator:v0.17.0"}))
    eventually(lambda: container_state(cluster, "lost", "waiting")["reason"] == "ImagePullBackOff")


@pytest.mark.lab(LabSpec("tainted-nodes", nodes=NODES, helm=3, upstream=False))
def test_the_operator_is_ready_without_gpus_until_their_taint_is_tolerated(cluster):
    def ready_for(reason):
        policy = cluster.get(kinds.CLUSTER_POLICY, "cluster-policy")
        return policy["status"]["state"] == "ready" and condition(policy, "Ready")["reason"] == reason

    def labels(node):
        return cluster.get(kinds.NODE, node)["metadata"]["labels"]

    cluster.install("gpu-operator", "v26.3.3")
    eventually(lambda: ready_for("NoGPUNodes"))
    assert "nvidia.com/gpu.present" not in labels("gpu-1")

    tolerant = {"tolerations": [TEAM]}
    cluster.install(
        "gpu-operator", "v26.3.3", {"daemonsets": tolerant, "node-feature-discovery": {"worker": tolerant}}
    )
    cluster.await_gpus("gpu-1")
    cluster.await_gpus("t4")
    eventually(lambda: ready_for("Reconciled"))
    assert labels("gpu-1")["nvidia.com/cuda.driver-version.full"] == "580.126.20"
    assert {
        "nvidia.com/cuda.driver-version.full": "580.178.04",
        "nvidia.com/gpu.deploy.driver": "pre-installed",
        "nvidia.com/gpu.product": "Tesla-T4",
        "nvidia.com/gpu.memory": "15360",
    }.items() <= labels("t4").items()

    def on_gpu_node(name, container, **spec):
        return python_pod(name, REPORT, 30000, container=container, nodeName="gpu-1", **spec)

    whole = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
    first, second = (cluster.run(on_gpu_node(name, whole)) for name in ("first", "second"))
    assert (len(first["gpus"]), first["allocation"], second["allocation"]) == (1, 0, 0)
    assert first["gpus"] != second["gpus"]
    cluster.create(on_gpu_node("third", whole))
    assert eventually(lambda: cluster.pod("third")["status"]["reason"]) == "UnexpectedAdmissionError"

    # With CDI on, the variable is honoured under the nvidia runtime class only.
    by_variable = {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}
    assert cluster.run(on_gpu_node("runc", by_variable))["gpus"] == []
    assert len(cluster.run(on_gpu_node("nvidia", by_variable, runtimeClassName="nvidia"))["gpus"]) == 2
