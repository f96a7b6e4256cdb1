"""Brings a cluster at once to the state that healthy controllers and nodes would reach in time.

Deployments, DaemonSets and Jobs succeed, and the lab's operators reconcile. Nothing schedules a tenant's pod,
runs a process or upgrades a driver: tests of those need a lab.
"""

from types import SimpleNamespace
from uuid import uuid4

from aliquot.kube import kinds
from aliquot.util.trees import dig
from aliquot_lab.kube import kinds as lab_kinds
from aliquot_lab.kube.objects import (
    condition,
    env_of,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
    new,
    now,
    reference,
    uid_of,
)
from aliquot_lab.kube.selectors import untolerated, wants_node
from aliquot_lab.node.container import Image
from aliquot_lab.standins.fractioning.daemons import DRIVER_LABEL
from aliquot_lab.standins.gpu_operator import nfd, operands
from aliquot_lab.standins.gpu_operator.sharing import sharing_of
from aliquot_lab.standins.managed import fingerprint
from tests.memory_cluster import patches
from tests.memory_cluster.standins import StandIns

KERNEL = "6.8.0-79-generic"
MOST_ROUNDS = 30
_TEMPLATE = "controller-revision-hash"
_DAEMON_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{name}", "operator": "Exists"}
    for name in ("unschedulable", "not-ready", "unreachable")
]


def node_for(shape, git_version):
    """Return the Node that the lab's kubelet registers for a NodeShape."""
    systems = {"amzn": "Amazon Linux", "bottlerocket": "Bottlerocket OS", "cos": "Container-Optimized OS"}
    labels = {
        "kubernetes.io/hostname": shape.name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    }
    capacity = {"cpu": str(shape.cpus), "memory": f"{shape.memory_gib}Gi", "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": shape.name,
            "labels": labels | dict(shape.labels) | {"aliquot.dev/simulated": "true"},
        },
        "spec": {"taints": shape.taint_objects()} if shape.taints else {},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [condition({}, "Ready", True, "KubeletReady")],
            "nodeInfo": {
                "bootID": str(uuid4()),
                "architecture": "amd64",
                "operatingSystem": "linux",
                "osImage": f"{systems.get(shape.os_id, shape.os_id.title())} {shape.os_version}",
                "kernelVersion": KERNEL,
                "kubeletVersion": git_version,
                "containerRuntimeVersion": shape.runtime,
            },
        },
    }


class Controllers:
    """The controllers of one cluster. Only the nodes in `shapes` run pods."""

    def __init__(self, api):
        self.shapes = {}
        self.standins = StandIns(api)
        self._store = api.store

    def settle(self):
        """Run every controller until none changes anything."""
        store = self._store
        for _ in range(MOST_ROUNDS):
            version = store.version
            for job in store.all(kinds.JOB):
                self._run_job(job)
            for deployment in store.all(kinds.DEPLOYMENT):
                self._sync(self._roll_out, kinds.DEPLOYMENT, deployment)
            for daemon_set in store.all(kinds.DAEMON_SET):
                self._sync(self._run_daemons, kinds.DAEMON_SET, daemon_set)
            for node in self._nodes():
                self._sync(self._label, kinds.NODE, node)
            for deployment in store.all(kinds.DEPLOYMENT):
                if dig(deployment, "status.availableReplicas"):
                    self._sync(self.standins.reconcile, kinds.DEPLOYMENT, deployment)
            if store.version == version:
                return
        raise AssertionError(f"the controllers keep changing {store.events[-1]}")

    def _sync(self, controller, kind, item):
        """Run a controller on an object, if the object or anything else that the controller read has changed."""

        def work():
            if current := self._store.find(kind, name_of(item), namespace_of(item)):
                controller(current)

        self._store.run_if_outdated((controller.__name__, uid_of(item)), work)

    def _nodes(self):
        return [node for node in self._store.all(kinds.NODE) if name_of(node) in self.shapes]

    def _run_job(self, job):
        if not dig(job, "status.conditions"):
            outcome, count = (
                ("Complete", "succeeded") if self.standins.run_hook(job) else ("Failed", "failed")
            )
            self._set_status(kinds.JOB, job, {count: 1, "conditions": [condition(job, outcome, True)]})

    def _roll_out(self, deployment):
        spec, wanted = deployment["spec"]["template"]["spec"], deployment["spec"]["replicas"]
        nodes = [node for node in self._nodes() if wants_node(spec, node) and not untolerated(spec, node)]
        ready = wanted if nodes else 0
        replica_set = self._replica_set(deployment)
        self._keep_pods(replica_set, {str(index): name_of(nodes[0]) for index in range(ready)})
        self._set_status(kinds.REPLICA_SET, replica_set, {"replicas": wanted, "readyReplicas": ready})
        counts = {
            "replicas": wanted,
            "updatedReplicas": wanted,
            "readyReplicas": ready,
            "availableReplicas": ready,
        }
        available = condition(deployment, "Available", ready == wanted, "MinimumReplicasAvailable")
        self._set_status(kinds.DEPLOYMENT, deployment, counts | {"conditions": [available]})

    def _replica_set(self, deployment):
        """Return the Deployment's one ReplicaSet, after removing that of an earlier template with its pods."""
        spec = {key: deployment["spec"][key] for key in ("replicas", "selector", "template")}
        name, namespace = (
            f"{name_of(deployment)}-{fingerprint(spec['template'])[:8]}",
            namespace_of(deployment),
        )
        for old in self._owned(kinds.REPLICA_SET, deployment):
            if name_of(old) == name:
                return (
                    old
                    if old["spec"] == spec
                    else self._store.update(kinds.REPLICA_SET, old | {"spec": spec})
                )
            self._store.delete(kinds.REPLICA_SET, name_of(old), namespace)
        labels = labels_of(spec["template"])
        wanted = new(lab_kinds.REPLICA_SET, name, namespace, owner=deployment, labels=labels, spec=spec)
        return self._store.create(kinds.REPLICA_SET, wanted)

    def _owned(self, kind, owner):
        return [
            item
            for item in self._store.all(kind, namespace_of(owner))
            if any(each["uid"] == uid_of(owner) for each in item["metadata"].get("ownerReferences", ()))
        ]

    def _run_daemons(self, daemon_set):
        spec = daemon_set["spec"]["template"]["spec"]
        tolerant = {"tolerations": [*(spec.get("tolerations") or []), *_DAEMON_TOLERATIONS]}
        names = [name_of(n) for n in self._nodes() if wants_node(spec, n) and not untolerated(tolerant, n)]
        updated = self._keep_pods(daemon_set, {name: name for name in names})
        counts = ("desiredNumberScheduled", "currentNumberScheduled", "numberReady", "numberAvailable")
        status = dict.fromkeys(counts, len(names)) | {"updatedNumberScheduled": updated}
        self._set_status(kinds.DAEMON_SET, daemon_set, status)

    def _keep_pods(self, owner, node_by_suffix):
        """Give a workload exactly these pods, all Ready, and return how many have its current template."""
        template, namespace = owner["spec"]["template"], namespace_of(owner)
        revision = fingerprint(template)
        wanted = {f"{name_of(owner)}-{suffix}": node for suffix, node in node_by_suffix.items()}
        keeps_old = dig(owner, "spec.updateStrategy.type") == "OnDelete"
        outdated = 0
        for pod in self._owned(kinds.POD, owner):
            is_current = labels_of(pod).get(_TEMPLATE) == revision
            if name_of(pod) in wanted and (is_current or keeps_old):
                del wanted[name_of(pod)]
                outdated += not is_current
            elif not is_deleting(pod):
                self._store.delete(kinds.POD, name_of(pod), namespace)
        for name, node in wanted.items():
            metadata = {
                "name": name,
                "namespace": namespace,
                "labels": {_TEMPLATE: revision},
                "ownerReferences": [reference(owner) | {"controller": True}],
            }
            changes = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}}
            pod = patches.merge_patch(template, changes)
            self._store.create(kinds.POD, pod | {"status": running_status(pod)}, verbatim=True)
        return len(node_by_suffix) - outdated

    def _label(self, node):
        """Write what the node's daemons would: the labels of NFD, GFD and mpsd, and the device plugin's count."""
        shape, labels, status = self.shapes[name_of(node)], {}, {}
        running = {
            container["name"]: (pod, container)
            for pod in self._store.all(kinds.POD)
            if pod["spec"].get("nodeName") == shape.name
            for container in pod["spec"]["containers"]
        }
        if any(container.get("command") == ["nfd-worker"] for _, container in running.values()):
            labels = {nfd.OS_ID: shape.os_id, nfd.OS_VERSION: shape.os_version}
            labels |= {nfd.PREFIX + "kernel-version.full": KERNEL} | (
                {nfd.NVIDIA_PCI: "true"} if shape.gpus else {}
            )
        driver = shape.host_driver
        if "nvidia-driver-ctr" in running and driver:
            labels[operands.DEPLOY + "driver"] = "pre-installed"
        elif "nvidia-driver-ctr" in running:
            driver = Image.parse(running["nvidia-driver-ctr"][1]["image"]).tag.partition("-")[0]
        host = SimpleNamespace(name=shape.name, shape=shape, driver=driver, faults=set())

        def sharing(pod, container):
            cache = SimpleNamespace(get=self._store.find)
            return sharing_of(
                SimpleNamespace(host=host, store=cache, env=env_of(container), namespace=namespace_of(pod))
            )

        if driver and (discovery := running.get("gpu-feature-discovery")):
            labels |= operands._gpu_labels(host, env_of(discovery[1])["MIG_STRATEGY"], sharing(*discovery))
        if driver and "mpsd" in running:
            labels[DRIVER_LABEL] = driver.partition(".")[0]
        if driver and (plugin := running.get("nvidia-device-plugin")):
            devices = {"nvidia.com/gpu": str(shape.gpus * sharing(*plugin).devices_per_gpu)}
            status = {"capacity": devices, "allocatable": devices}
        elif "nvidia.com/gpu" in node["status"]["allocatable"]:
            status = {"allocatable": {"nvidia.com/gpu": "0"}}
        changed = patches.merge_patch(node, {"metadata": {"labels": labels}, "status": status})
        self._store.update(kinds.NODE, changed, part="all")

    def _set_status(self, kind, item, status):
        status = {key: value for key, value in status.items() if value}
        status["observedGeneration"] = item["metadata"]["generation"]
        if status != item.get("status") and self._store.find(kind, name_of(item), namespace_of(item)):
            self._store.update(kind, item | {"status": status}, part="status")


def running_status(pod):
    """Return the status of a pod whose containers all run and are ready."""
    state = {"ready": True, "started": True, "restartCount": 0, "state": {"running": {"startedAt": now()}}}
    return {
        "phase": "Running",
        "startTime": now(),
        "conditions": [condition({}, name, True) for name in ("PodScheduled", "ContainersReady", "Ready")],
        "containerStatuses": [
            {"name": each["name"], "image": each.get("image", "")} | state
            for each in pod["spec"]["containers"]
        ],
    }
