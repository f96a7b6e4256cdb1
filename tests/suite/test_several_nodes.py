"""Three GPU nodes of two models: which are tested, what the report says of the rest, and their hosts."""

import socket
import sys
from contextlib import chdir

import pytest

from aliquot.kube import kinds
from aliquot_lab.shapes import NodeShape
from tests.lab.driver import eventually
from tests.shared_labs import LabSpec
from tests.suite.support import only, site_of

A100, T4 = "NVIDIA-A100-SXM4-40GB", "Tesla-T4"
NODES = [
    NodeShape("cpu-1"),
    NodeShape("gpu-1", gpus=1, labels={"pool": "big"}),
    NodeShape("gpu-2", gpus=1, labels={"pool": "big"}),
    NodeShape("gpu-3", gpus=1, gpu_model="Tesla T4", gpu_memory_mib=15360, labels={"pool": "small"}),
]
CHECKS = only("memory.past-share", "scheduling.halves-share")
PLUGIN_SPEC = "run/cdi/k8s.device-plugin.nvidia.com-gpu.json"
HEALTHY_HOST = {
    "sys/module/nvidia/version": "615.71.09\n",
    "proc/driver/nvidia/params": 'RegistryDwords: "RmMemacctMode=1"\n',
    "sys/fs/cgroup/cgroup.controllers": "cpu memory misc\n",
    "etc/containerd/config.toml": "[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc]\n",
    "etc/containerd/conf.d/99-nvidia.toml": '  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes."nvidia"]\n',
    "usr/bin/nvidia-ctk": "#!/bin/sh\necho NVIDIA Container Toolkit CLI version 1.20.1\n",
    PLUGIN_SPEC: '{"kind":"k8s.device-plugin.nvidia.com/gpu","args":["apply-cuda-memory-limits"]}',
    "run/nri/nri.sock": socket.AF_UNIX,
}


def await_scale_adjuster(lab):
    with site_of(lab) as site:
        eventually(lambda: site.cluster.get(kinds.DEPLOYMENT, "node-scale-adjuster", "kai-scheduler"))


AUTOSCALING = {"global": {"gpuSharingMode": "NvFractions", "clusterAutoscaling": True}}
pytestmark = pytest.mark.lab(
    LabSpec("three-gpu-nodes", nodes=NODES, kai_values=AUTOSCALING, prepare=await_scale_adjuster)
)


def pool(name, **more):
    return {"name": name, "kind": "fractional", "selector": {"pool": name}, **more}


def host(root, **changes):
    """An inventory host whose root file system is a folder, reached through a local connection."""
    for path, content in (HEALTHY_HOST | changes.pop("files", {})).items():
        (file := root / path).parent.mkdir(parents=True, exist_ok=True)
        if content == socket.AF_UNIX:
            with chdir(file.parent), socket.socket(socket.AF_UNIX) as listener:
                listener.bind(file.name)
        elif content:
            file.write_text(content)
            file.chmod(0o755)
    connection = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    return connection | {"aliquot_node_of": "lab", "aliquot_node_root": str(root), **changes}


@pytest.mark.lasts(45)
def test_the_cap_is_tried_on_every_node_and_the_rest_on_one_of_each_model(site):
    site.lab.inject("memory-hook-skipped", node="gpu-2")

    result = site.conform(*CHECKS)

    assert result.outcomes_by_node("memory.past-share") == {
        "gpu-1": "passed",
        "gpu-2": "failed",
        "gpu-3": "passed",
    }
    assert list(result.outcomes_by_node("scheduling.halves-share")) == ["gpu-1", "gpu-3"]
    assert (result.status, result["memory.past-share"]["evidence"]["node"]) == (1, "gpu-2")
    assert result.report["scope"]["models_tested"] == [f"default/{A100}", f"default/{T4}"]
    assert (result.report["scope"]["nodes_tested"], result.report["scope"]["enforcement_proved"]) == (
        3,
        False,
    )


def test_a_busy_node_is_passed_over_and_named(site):
    site.tenant("whole", nodeSelector={"pool": "small"})

    result = site.conform(*CHECKS)
    named = site.conform(*CHECKS, "--node=gpu-1", "--node=gpu-3")

    scope = result.report["scope"]
    assert (result.status, scope["nodes_not_tested"]) == (0, {"gpu-3": "every GPU is in use"})
    assert scope["models_not_tested"] == [f"default/{T4}"]
    assert "not tested  gpu-3 (every GPU is in use)" in result.output
    assert (named.status, named.outcomes_by_node("memory.past-share")) == (
        10,
        {"gpu-1": "passed", "gpu-3": "untested"},
    )


def test_a_taint_is_tolerated_only_if_a_pool_declares_it(site):
    taint, whole = {"key": "team", "value": "ml", "effect": "NoSchedule"}, only("scheduling.whole-gpu")
    site.cluster.patch(kinds.NODE, "gpu-3", {"spec": {"taints": [taint]}})
    try:
        undeclared = site.conform(*whole, "--node=gpu-3")
        declared = site.conform(*whole, "--node=gpu-3", aliquot_pools=[pool("small", taints=[taint])])
    finally:
        site.cluster.patch(kinds.NODE, "gpu-3", {"spec": {"taints": None}})

    assert (undeclared.status, declared.status) == (10, 0)
    assert "team" in undeclared.report["scope"]["nodes_not_tested"]["gpu-3"]
    assert list(declared.report["scope"]["devices"]) == ["gpu-3"]


def test_scaling_from_zero_is_opt_in_and_capped(site):
    """The test is the autoscaler: it answers KAI's scaling pod by moving a node into the pool."""
    pools, checks = (
        [pool(name, autoscaled=True) for name in ("new", "beyond")],
        only("scheduling.scale-*", "memory.past-share"),
    )
    off = site.conform(*checks, aliquot_pools=pools)
    run = site.start(*checks, "--opt-in=scale-up", aliquot_pools=pools)
    (scaling,) = eventually(lambda: site.cluster.list(kinds.POD, "kai-scale-adjust"))
    site.cluster.patch(kinds.NODE, "gpu-2", {"metadata": {"labels": scaling["spec"]["nodeSelector"]}})
    on = run.result()
    site.cluster.patch(kinds.NODE, "gpu-2", {"metadata": {"labels": {"pool": "big"}}})

    assert (off.status, off.having("not_applicable")) == (10, {"scheduling.scale-from-zero"})
    assert on["scheduling.scale-from-zero"]["evidence"] == {
        "new_nodes": {"new": "gpu-2"},
        "pools_left_empty": ["beyond"],
    }
    assert (on.status, on.outcomes_by_node("memory.past-share")) == (0, {"gpu-2": "passed"})
    assert site.cluster.list(kinds.POD, "kai-scale-adjust") == []


def test_scaling_from_zero_fails_when_kai_asks_for_no_node(site):
    def scale(name, replicas):
        site.cluster.patch(kinds.DEPLOYMENT, name, {"spec": {"replicas": replicas}}, "kai-scheduler")
        eventually(
            lambda: len(site.cluster.list(kinds.POD, "kai-scheduler", labels=f"app={name}")) == replicas
        )

    scale("kai-operator", 0)
    scale("node-scale-adjuster", 0)
    options = ["--opt-in=scale-up", "--wait=scale_up=3", *only("scheduling.scale-*")]

    result = site.conform(*options, aliquot_pools=[pool("new", autoscaled=True)])

    scale("kai-operator", 1)
    assert (result.status, site.leftovers()) == (1, [])
    assert "KAI made no scaling pod" in result.output


def test_each_node_check_tells_a_healthy_host_from_broken_ones(site, tmp_path):
    stale = {
        "proc/driver/nvidia/params": 'RegistryDwords: "RmMemacctMode=0"\n',
        "usr/bin/nvidia-ctk": "#!/bin/sh\necho NVIDIA Container Toolkit CLI version 1.19.0\n",
        PLUGIN_SPEC: '{"kind":"k8s.device-plugin.nvidia.com/gpu"}',
        "run/cdi/nvidia.yaml": "kind: nvidia.com/gpu\nargs: [apply-cuda-memory-limits]\n",
    }
    bare = dict.fromkeys(set(HEALTHY_HOST) - {"etc/containerd/config.toml"})
    hosts = {
        "first": host(tmp_path / "a b's $HOME", aliquot_node_name="gpu-1"),
        "gpu-2": host(tmp_path / "stale", files=stale),
        "gpu-3": host(tmp_path / "bare", files=bare),
    }

    result = site.conform(*only("node.*"), "--wait=command=120", gpu_nodes=hosts)

    outcomes = {
        check["id"]: " ".join(result.outcomes_by_node(check["id"]).values())
        for check in result.report["checks"]
    }
    assert outcomes == {
        "node.driver": "passed failed failed",
        "node.runtime": "passed failed failed",
        "node.nri": "passed passed failed",
        "node.cdi": "passed failed failed",
        "node.cgroups": "passed passed failed",
    }
    assert result["node.driver"]["nodes"]["gpu-2"]["evidence"]["accounting_mode"] == "0"


def test_a_host_that_cannot_be_judged_is_untested(site, tmp_path):
    hosts = {
        "gpu-1": host(tmp_path / "1", ansible_python_interpreter=str(tmp_path / "no-python")),
        "gpu-9": host(tmp_path / "9"),
    }

    result = site.conform(*only("node.driver"), gpu_nodes=hosts)
    misspelt = site.conform(*only("node.driver"), gpu_nodes={"gpu-1": {"aliquot_node_of": "lap"}})

    assert (result.status, result.outcomes_by_node("node.driver")) == (
        10,
        {"gpu-1": "untested", "gpu-9": "untested"},
    )
    assert misspelt.status == 10
    assert "aliquot_node_of must name a cluster" in misspelt.output
