"""For each scenario of `aliquot why` that a manifest causes, what `aliquot fit` predicts then happens in the lab."""

from functools import cache, partial

import pytest

from aliquot.cluster import nodes
from aliquot.cluster.installs import image_version
from aliquot.cluster.stack import configured_mode
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.util import objects, quantity, versions
from aliquot.util.trees import dig
from aliquot_lab.shapes import NodeShape
from tests.fit import support
from tests.fit.labs import Stage, canary, named
from tests.fit.scenes import BY_MANIFEST, PREDICTABLE, SCENARIOS, as_written, scene_of
from tests.lab.driver import Driver, eventually
from tests.shared_labs import LabSpec
from tests.why.world import World

pytestmark = pytest.mark.soak

PINS = {"0.17": "2026-08", "0.18": "2026-11", "0.19": "2026-11"}
NOT_IN_THE_LAB = {
    "scheduler_has_a_reason_that_is_not_modelled": "its scheduler has no pod affinity; the rig has this one",
    "site_has_its_own_node_pool_label": "it needs another Config",
    "a_closed_node_is_full_anyway": "the node is being admitted",
    "a_closed_node_also_has_its_pools_taint": "the same",
    "whole_gpu_without_a_class_where_runc_is_the_default": "it needs another ClusterPolicy",
}
ON_A_GPU_NODE = {"nvidia.com/gpu.present": "true"}
STAGED = (kinds.QUEUE, kinds.POD, kinds.POD_GROUP, kinds.NODE, kinds.NAMESPACE, kinds.RESOURCE_QUOTA)
SET_BY_THE_LAB = (
    kinds.KAI_CONFIG,
    kinds.DEPLOYMENT,
    kinds.CLUSTER_POLICY,
    kinds.RUNTIME_CLASS,
    kinds.PRIORITY_CLASS,
)


def prepare(line, mode, lab):
    if line == "0.19":  # No pin set has it.
        Driver(lab).install("kai-scheduler", "v0.19.0", {"global": {"gpuSharingMode": mode}})
        Driver(lab).await_kai()
    with Cluster("lab", lab.kubeconfig) as cluster:
        for name in ("team", "others"):
            Stage(lab, cluster).create(kinds.NAMESPACE, name)
            eventually(lambda name=name: cluster.get(kinds.SERVICE_ACCOUNT, "default", name))


@cache
def lab_with(mode, line, gpu_nodes):
    shapes = [
        NodeShape(name, gpus=2 * (name != "cpu-1"), cpus=16, memory_gib=64) for name in ("cpu-1", *gpu_nodes)
    ]
    values = {"global": {"gpuSharing": mode != "Disabled"}} if line == "0.17" else None
    name = f"fit-{mode}-{line}-{len(gpu_nodes)}"
    return LabSpec(name, mode, PINS[line], shapes, kai_values=values, prepare=partial(prepare, line, mode))


def of_kind(world, kind):
    return [item for (each, _, _), item in world.items.items() if each is kind]


def scenes():
    for name in PREDICTABLE:
        if SCENARIOS[name].id not in BY_MANIFEST or name in NOT_IN_THE_LAB:
            continue
        world = scene_of(name).world
        if {kind for kind, _, _ in world.items} - {*STAGED, *SET_BY_THE_LAB}:
            continue  # It has NodePools, shards, topologies or DRA, which the lab lacks.
        if any(
            nodes.is_gpu_node(each) and not nodes.allocatable_gpus(each)
            for each in of_kind(world, kinds.NODE)
        ):
            continue  # The node is at fault, and not the manifest.
        (config,) = of_kind(world, kinds.KAI_CONFIG)
        version = image_version(world.items[kinds.DEPLOYMENT, "kai-scheduler", "kai-operator"])
        gpu_nodes = tuple(
            objects.name(each) for each in of_kind(world, kinds.NODE) if nodes.is_gpu_node(each)
        )
        mode, line = configured_mode(config).value, versions.line(version)
        spec = lab_with(mode, "0.18" if mode == "NvFractions" and line == "0.17" else line, gpu_nodes)
        yield pytest.param(name, marks=pytest.mark.lab(spec))


def set_up(stage, world):
    """Give the lab the World's queues, quotas, node settings and other tenants."""
    cluster, healthy = stage.cluster, World()
    for queue in of_kind(world, kinds.QUEUE):
        if objects.name(queue) != "default-queue":
            stage.create(
                kinds.QUEUE,
                objects.name(queue),
                metadata={"labels": objects.labels(queue)},
                spec=queue["spec"],
            )
    for namespace in of_kind(world, kinds.NAMESPACE):
        cluster.patch(kinds.NAMESPACE, "team", {"metadata": {"labels": objects.labels(namespace)}})
    for quota in of_kind(world, kinds.RESOURCE_QUOTA):
        hard = dig(quota, "spec.hard") or quota["status"]["hard"]
        stage.create(kinds.RESOURCE_QUOTA, objects.name(quota), "team", spec={"hard": hard})
        eventually(
            lambda quota=quota: dig(
                cluster.get(kinds.RESOURCE_QUOTA, objects.name(quota), "team"), "status.used"
            )
        )
    tenants = [as_written(pod) | {"name": objects.name(pod)} for pod in of_kind(world, kinds.POD)]
    for each in tenants:
        each["spec"]["nodeSelector"] = ON_A_GPU_NODE
    for queue in of_kind(world, kinds.QUEUE):
        if used := quantity.parse(dig(queue, "status.allocated", {}).get("nvidia.com/gpu", 0)):
            tenants += [
                support.template({"gpu-fraction": "0.25"}) | {"name": f"quarter-{at}"}
                for at in range(int(used * 4))
            ]
    for each in tenants:
        stage.create(kinds.POD, each["name"], "others", metadata=each["metadata"], spec=each["spec"])
    eventually(lambda: stage.running("others") == len(tenants))
    if any(each["name"].startswith("quarter") for each in tenants):
        eventually(lambda: quantity.parse(stage.booked("vision") or 0) * 4 == len(tenants))
    for node in of_kind(world, kinds.NODE):
        name, usual = objects.name(node), objects.labels(healthy.items[kinds.NODE, "", "gpu-1"])
        labels = {key: value for key, value in objects.labels(node).items() if key not in usual}
        cluster.patch(kinds.NODE, name, {"metadata": {"labels": labels}, "spec": node["spec"]})
        if nodes.replicas_on(node) > 1:
            stage.lab.inject("time-slicing-on", node=name)
            eventually(lambda name=name: nodes.replicas_on(cluster.get(kinds.NODE, name)) > 1)


@pytest.mark.parametrize("name", list(scenes()))
def test_what_is_predicted_happens(lab, name):
    scene = scene_of(name)
    kind, metadata = scene.manifest["kind"], scene.manifest["metadata"]
    namespace = metadata["namespace"]
    if (
        scene.id == "gpu-without-request"
    ):  # The prediction is about the worst of the nodes that would take it.
        scene.manifest["spec"]["nodeSelector"] = ON_A_GPU_NODE
    with Cluster("lab", lab.kubeconfig) as cluster:
        stage = Stage(lab, cluster)
        set_up(stage, scene.world)

        (predicted,) = stage.fit(scene.manifest)[1]["workloads"]
        print(predicted)
        assert scene.id in named(predicted)
        assert not stage.pods(namespace)

        try:
            cluster.create(scene.manifest)
        except ApiError:
            assert (predicted["outcome"], predicted["admitted"]) == ("never", False)
            return
        target = f"{namespace}/{kind}/{metadata['name']}"
        if scene.id != "volume-source-missing":  # The lab's kubelet writes no event about that.
            eventually(lambda: scene.id in named(stage.aliquot("why", target)[1]))
        at_once = predicted["start_now"] or 0
        if predicted["outcome"] == "start":
            eventually(lambda: stage.running(namespace) == predicted["pods"])
            return
        assert stage.running(namespace) == at_once

        for pod in stage.pods("others"):
            cluster.delete(kinds.POD, objects.name(pod), "others", grace_seconds=0)
        if predicted["outcome"] == "wait":
            if scene.id == "scheduling-gated":
                cluster.patch(kinds.POD, metadata["name"], {"spec": {"schedulingGates": None}}, namespace)
            if scene.id == "workload-suspended":
                resumed = {key: False for key in ("suspend", "paused") if key in scene.manifest["spec"]}
                cluster.patch(cluster.kind_of(scene.manifest), metadata["name"], {"spec": resumed}, namespace)
            eventually(lambda: stage.running(namespace) == predicted["pods"])
        else:
            cluster.create(canary())
            eventually(lambda: stage.running("default"))
            assert (predicted["outcome"], stage.running(namespace)) == ("never", at_once)
