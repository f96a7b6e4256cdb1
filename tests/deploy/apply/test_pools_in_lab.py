"""Pools with real tenants, a real admission policy and nodes that do not work."""

import pytest

from aliquot.kube import ApiError, kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab.shapes import NodeShape
from tests.deploy import pools
from tests.deploy.pools import TAINT, levels, offered, profile
from tests.deploy.support import node, running_site
from tests.lab.driver import eventually

pytestmark = pytest.mark.slow


def gpu_pod(name, pool, fraction=None):
    container = {"name": "work", "image": "example.com/trainer:1", "command": ["sleep", "infinity"]}
    container["resources"] = {} if fraction else {"limits": {"nvidia.com/gpu": 1}}
    metadata = {"name": name, "namespace": "vision", "labels": {"kai.scheduler/queue": "vision"}}
    spec = {
        "schedulerName": "kai-scheduler",
        "nodeSelector": {"pool": pool} if pool else {},
        "tolerations": [TAINT | {"operator": "Exists"}],
        "terminationGracePeriodSeconds": 0,
        "containers": [container],
    }
    annotations = {"annotations": {"gpu-fraction": fraction} if fraction else {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata | annotations, "spec": spec}


def start(site, name, pool, fraction=None):
    site.cluster.create(gpu_pod(name, pool, fraction))
    eventually(lambda: runs(site, name))


def runs(site, name):
    return dig(site.cluster.get(kinds.POD, name, "vision"), "status.phase") == "Running"


@pytest.mark.lasts(150)
def test_tenants_keep_running_while_their_pools_are_sliced_anew_and_then_not_at_all(tmp_path):
    with running_site(tmp_path / "lab", nodes=pools.NODES) as site:
        site.cluster.create(pools.VISION_NAMESPACE)
        site.declare(**pools.SLICED)
        site.converge()
        assert offered(site) == {"cpu": 0, "shared": 2, "whole": 2, "dev": 8}
        assert not site.has_work()

        # The policy refuses a tenant, but neither the stack's reservation pod nor the suite.
        with pytest.raises(ApiError, match="names no pool"):
            site.cluster.create(gpu_pod("anywhere", None))
        start(site, "half", "shared", "0.5")
        assert site.conform()["verdict"] == "conformant"

        start(site, "slice", "dev")
        site.declare(**pools.THREE_SLICES | {"allow": pools.PRIVILEGED | {"time_slicing": "dev=3"}})
        site.deploy()
        assert (offered(site)["dev"], profile(site), runs(site, "slice")) == (
            6,
            "aliquot-time-sliced-3",
            True,
        )

        site.declare(**pools.UNSLICED, allow=pools.CONSENT_TO_UNSLICE)
        site.deploy()
        assert (offered(site)["dev"], profile(site)) == (2, None)
        assert levels(site) == [("baseline", None), (None, None)]
        assert not site.cluster.list(kinds.ADMISSION_POLICY)
        assert not dig(site.cluster.get(kinds.QUEUE, "vision"), "spec.parentQueue")
        assert site.cluster.get(kinds.QUEUE, "science")
        assert all(runs(site, name) for name in ("half", "slice"))
        assert not site.has_work()


@pytest.mark.lasts(70)
def test_mixed_pools_on_rke2_with_a_dead_and_a_broken_node_end_conformant_and_name_them(tmp_path):
    def shape(name, gpus, socket="/run/k3s/containerd/containerd.sock", **more):
        labels, taints = {"pool": name.partition("-")[0]}, ["example.dev/gpu=yes:NoSchedule"]
        return NodeShape(name, gpus=gpus, labels=labels, taints=taints, runtime_socket=socket, **more)

    shapes = [
        NodeShape("cpu-1"),
        shape("shared-1", 2),
        shape("whole-1", 1, host_driver="595.91.07"),
        # The toolkit cannot reach this node's runtime, so no operand and no fractioning daemon runs on it.
        shape("shared-3", 1, socket="/run/other"),
    ]
    labels = {
        "pool": "shared",
        "feature.node.kubernetes.io/pci-10de.present": "true",
        "kubernetes.io/os": "linux",
    }
    with running_site(tmp_path / "lab", nodes=shapes) as site:
        site.cluster.create(node("shared-2", labels=labels, ready=False))
        site.cluster.patch(kinds.NODE, "shared-3", {"spec": {"unschedulable": True}})
        site.declare(platform="rke2", pools=pools.pools()[:2])

        remarks = site.deploy().remarks

        config = site.cluster.get(kinds.FRACTIONING_CONFIG, "default")
        assert objects.condition(config, "Ready")["reason"] == "GPUOperatorNotReady"
        assert not objects.holds(site.cluster.get(kinds.KAI_CONFIG, "kai-config"), "DependenciesFulfilled")
        assert "pool shared: left out shared-2 (NotReady)" in remarks
        assert "shared-3 (cordoned)" in remarks
        assert "node whole-1 keeps its host driver 595.91.07" in remarks
        assert not site.has_work()
        assert site.conform()["verdict"] == "conformant"
