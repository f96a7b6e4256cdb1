"""The GPU Operator's upgrade controller."""

import pytest

from aliquot_lab import lifecycle
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import labels_of, name_of, new
from aliquot_lab.lifecycle import NodeShape
from tests.lab.driver import Driver, eventually

STATE, DRIVER = "nvidia.com/gpu-driver-upgrade-state", "nvidia.com/cuda.driver-version.full"
OLD, NEW = "595.91.07", "615.71.09"


def gpu_pod_spec(node):
    container = {"name": "main", "image": "busybox", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    return {"nodeSelector": {"kubernetes.io/hostname": node}, "containers": [container]}


@pytest.mark.slow
@pytest.mark.lasts(25)
def test_a_bare_gpu_pod_stops_the_rollout_and_a_managed_one_is_evicted(tmp_path):
    with lifecycle.running(tmp_path, nodes=[NodeShape("gpu-1", 1), NodeShape("gpu-2", 1)]) as lab:
        cluster = Driver(lab)

        def nodes():
            return [
                (labels_of(node)[STATE], labels_of(node)[DRIVER], node["spec"].get("unschedulable", False))
                for node in cluster.all(kinds.NODE)
            ]

        def running():
            return {
                name_of(pod)
                for pod in cluster.all(kinds.POD, "default")
                if pod["status"]["phase"] == "Running"
            }

        cluster.install("gpu-operator", "v26.7.2", {"driver": {"version": OLD}})
        eventually(lambda: nodes() == [("upgrade-done", OLD, False)] * 2)
        cluster.create(new(kinds.POD, "bare", "default", spec=gpu_pod_spec("gpu-1")))
        template = {"metadata": {"labels": {"app": "web"}}, "spec": gpu_pod_spec("gpu-2")}
        spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
        cluster.create(new(kinds.DEPLOYMENT, "web", "default", spec=spec))
        before = eventually(lambda: len(found := running()) == 2 and found)

        cluster.install("gpu-operator", "v26.7.2", {"driver": {"version": NEW}})
        eventually(lambda: nodes() == [("upgrade-failed", OLD, True), ("upgrade-required", OLD, False)])
        assert running() == before

        cluster.delete(kinds.POD, "bare", "default")
        cluster.patch(kinds.NODE, "gpu-1", "", {"metadata": {"labels": {STATE: "upgrade-required"}}})
        eventually(lambda: nodes() == [("upgrade-done", NEW, False)] * 2)
        assert eventually(running).isdisjoint(before)
