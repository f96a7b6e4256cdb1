"""A World is a healthy cluster as plain data, with methods that break it. KAI's messages are those of v0.17.0."""

import copy
import json
from datetime import UTC, datetime, timedelta

from aliquot.kube import ApiError, kinds
from aliquot.util import objects
from aliquot.util.merge import merge
from aliquot.util.trees import dig
from aliquot.why.collection import gather
from aliquot.why.diagnosis import diagnose
from aliquot.why.dump import read_dump
from aliquot.why.target import Target

HALF = {"gpu-fraction": "0.5"}
OPEN = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
GPU_TAINT = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}
TOLERANT = {"tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]}
POOL = "example.dev/node-type"
SHARED = {"nodeSelector": {POOL: "gpu-shared"}, **TOLERANT}
TERSE = "Unable to schedule pod"
NO_GPUS = "no nodes with enough resources were found: 1 node(s) didn't have enough resources: GPUs."
SERVICES = ("kai-operator", "kai-scheduler-default", "pod-grouper", "binder", "admission")


def ago(minutes):
    return (datetime.now(UTC) - timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(kind, status, reason="", message="", minutes=0):
    return {
        "type": kind,
        "status": str(status),
        "reason": reason,
        "message": message,
        "lastTransitionTime": ago(minutes),
    }


def reference(item):
    return {
        **{key: item[key] for key in ("apiVersion", "kind")},
        "name": item["metadata"]["name"],
        "uid": item["metadata"]["uid"],
        "controller": True,
    }


class World:
    """A stand-in for Cluster, with the verbs and the field selectors that `collection` uses."""

    def __init__(self):
        self.items, self.log_texts, self.forbidden, self.requests = {}, {}, set(), 0
        self.pages = {}
        """What each exporter serves, by its pod's name, port and path: a text, an error or a function."""
        self.target, self.pools = "team/work", ()
        self.node("cpu-1", gpus=0)
        self.node("gpu-1")
        self.queue("science")
        self.queue("vision", "science")
        self.queue("default-queue", quota=0)
        self.add(kinds.RUNTIME_CLASS, "nvidia")
        for name, value in (("train", 50), ("inference", 125)):
            self.add(kinds.PRIORITY_CLASS, name, value=value)
        self.config(admission={"gpuSharing": True})
        self.policy(cdi={"enabled": True})
        for name in SERVICES:
            self.service(name)

    def add(self, kind, name, namespace="", *, minutes=600, metadata=None, **fields):
        """Create an object, or merge into the one of that name."""
        base = {"name": name, "uid": f"uid-{name}", "creationTimestamp": ago(minutes)}
        base |= {"namespace": namespace} if namespace else {}
        new = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": base}
        key = kind, namespace, name
        self.items[key] = merge(self.items.get(key, new), {"metadata": metadata or {}}, fields)
        return self.items[key]

    def remove(self, kind, *names):
        self.items = {
            key: item for key, item in self.items.items() if key[0] != kind or (names and key[2] not in names)
        }

    def config(self, **spec):
        self.add(kinds.KAI_CONFIG, "kai-config", spec={"namespace": "kai-scheduler", **spec})

    def policy(self, **spec):
        self.add(kinds.CLUSTER_POLICY, "cluster-policy", spec=spec, status={"namespace": "gpu-operator"})

    def service(self, name, available=1, version="v0.17.0"):
        template = {"spec": {"containers": [{"name": name, "image": f"example.com/kai/{name}:{version}"}]}}
        self.add(
            kinds.DEPLOYMENT,
            name,
            "kai-scheduler",
            spec={"replicas": 1, "template": template},
            status={"availableReplicas": available},
        )

    def node(self, name, *, gpus=2, slices=1, labels=None, ready=True, minutes=600, **spec):
        allocatable, marks = {"cpu": "16", "memory": "64Gi", "pods": "110"}, {}
        if gpus:
            allocatable["nvidia.com/gpu"] = str(gpus * slices)
            figures = {"present": "true", "memory": 40960, "count": gpus, "replicas": slices}
            marks = {f"nvidia.com/gpu.{key}": str(value) for key, value in figures.items()}
        status = {"allocatable": allocatable, "conditions": [condition("Ready", ready)]}
        return self.add(
            kinds.NODE,
            name,
            minutes=minutes,
            metadata={"labels": marks | (labels or {})},
            spec=spec,
            status=status,
        )

    def queue(self, name, parent=None, *, used=0, **gpu):
        resources = {"gpu": OPEN | gpu, "cpu": OPEN, "memory": OPEN}
        status = {"allocated": {"nvidia.com/gpu": str(used)}}
        return self.add(
            kinds.QUEUE, name, spec={"parentQueue": parent, "resources": resources}, status=status
        )

    def event(self, item, reason, message, minutes=0, **fields):
        about = {"kind": item["kind"]} | {
            key: item["metadata"].get(key) for key in ("name", "namespace", "uid")
        }
        name, namespace = f"event-{len(self.items)}", about["namespace"] or "default"
        self.add(
            kinds.EVENT,
            name,
            namespace,
            involvedObject=about,
            reason=reason,
            message=message,
            lastTimestamp=ago(minutes),
            **fields,
        )

    def pod(
        self,
        request=HALF,
        *,
        name="work",
        namespace="team",
        gpus=0,
        queue="vision",
        labels=None,
        resources=None,
        minutes=20,
        owner=None,
        **spec,
    ):
        """Add a pod that no controller has handled yet."""
        wants = {"limits": ({"nvidia.com/gpu": str(gpus)} if gpus else {}) | (resources or {})}
        metadata = {
            "annotations": request,
            "labels": ({"kai.scheduler/queue": queue} if queue else {}) | (labels or {}),
            "ownerReferences": [reference(owner)] if owner else [],
        }
        spec = {
            "schedulerName": "kai-scheduler",
            "containers": [{"name": "main", "resources": wants}],
            **spec,
        }
        return self.add(
            kinds.POD,
            name,
            namespace,
            minutes=minutes,
            metadata=metadata,
            spec=spec,
            status={"phase": "Pending"},
        )

    def grouped(self, request=HALF, *, group=None, **options):
        pod = self.pod(request, **options)
        name, namespace = f"pg-{pod['metadata']['name']}", pod["metadata"]["namespace"]
        if pod["spec"]["schedulerName"] == "kai-scheduler":
            queue = pod["metadata"]["labels"].get("kai.scheduler/queue", "default-queue")
            self.add(
                kinds.POD_GROUP,
                name,
                namespace,
                spec={"queue": queue, "minMember": 1, "priorityClassName": "train"} | (group or {}),
            )
            pod["metadata"]["annotations"]["pod-group-name"] = name
        return pod

    def pending(self, request=HALF, *, message=TERSE, **options):
        pod = self.grouped(request, **options)
        pod["status"]["conditions"] = [condition("PodScheduled", False, "Unschedulable", message, minutes=1)]
        return pod

    def binding(self, failure, node="gpu-1"):
        pod = self.grouped()
        self.add(
            kinds.BIND_REQUEST, "work", "team", minutes=0, spec={"podName": "work", "selectedNode": node}
        )
        if failure:
            words = f"Failed to bind pod team/work to node {node}: {failure}"
            pod["status"]["conditions"] = [condition("PodBound", False, "BindingError", words)]

    def running(self, request=HALF, *, node="gpu-1", card="a", **options):
        pod = self.grouped(request, nodeName=node, **options)
        pod["status"] = {"phase": "Running", "conditions": [condition("Ready", True)]}
        if pod["spec"]["schedulerName"] == "kai-scheduler":
            is_shared = bool({"gpu-fraction", "gpu-memory"} & request.keys())
            pod["metadata"]["annotations"]["received-resource-type"] = "Fraction" if is_shared else "Regular"
            pod["metadata"]["labels"] |= {"runai-gpu-group": card} if is_shared else {}
        return pod

    def starting(self, state, *, minutes=1, **options):
        pod = self.running(minutes=minutes, **options)
        statuses = [{"name": "main", "ready": False, "state": state}]
        pod["status"] = {
            "phase": "Pending",
            "conditions": [condition("Ready", False)],
            "containerStatuses": statuses,
        }
        return pod

    def reservation(self, name, status, node="gpu-1", **spec):
        options = {
            "namespace": "kai-resource-reservation",
            "labels": {"runai-gpu-group": name},
            "queue": None,
        }
        pod = self.pod({}, name=f"gpu-reservation-{name}", gpus=1, nodeName=node, **options, **spec)
        pod["status"] = status

    def fill(self, node="gpu-1", gpus=2):
        self.running({}, name=f"holder-{node}", namespace="others", gpus=gpus, node=node)

    def workload(self, kind=kinds.DEPLOYMENT, request=HALF, *, refusal=None, annotations=None, **spec):
        template = {
            "metadata": {"annotations": request},
            "spec": {"schedulerName": "kai-scheduler", "containers": [{"name": "main"}], **spec},
        }
        item = self.add(
            kind, "api", "team", metadata={"annotations": annotations or {}}, spec={"template": template}
        )
        self.target = f"team/{kind.kind}/api"
        if kind is kinds.DEPLOYMENT:
            item = self.add(
                kinds.REPLICA_SET, "api-1", "team", metadata={"ownerReferences": [reference(item)]}
            )
        if refusal:
            self.event(item, "FailedCreate", f'Error creating: pods "api-" is forbidden: {refusal}')
        return item

    def node_pool(self, name="gpu-shared", *, labels=None, **fields):
        template = {"metadata": {"labels": {POOL: name} | (labels or {})}, "spec": {"taints": [GPU_TAINT]}}
        return self.add(kinds.NODE_POOL, name, **merge({"spec": {"template": template}}, fields))

    def claim(self, *conditions, minutes=2, pool="gpu-shared", **status):
        labels = {"karpenter.sh/nodepool": pool}
        return self.add(
            kinds.NODE_CLAIM,
            f"{pool}-x7k2p",
            minutes=minutes,
            metadata={"labels": labels},
            status={"conditions": list(conditions), **status},
        )

    def profile(self, name="quarters"):
        self.policy(devicePlugin={"config": {"name": "profiles"}})
        text = "version: v1\nsharing:\n  timeSlicing:\n    resources:\n    - {name: nvidia.com/gpu, replicas: 4}\n"
        self.add(kinds.CONFIG_MAP, "profiles", "gpu-operator", data={name: text})

    def get(self, kind, name, namespace=None):
        self._admit(kind, namespace)
        return copy.deepcopy(self.items.get((kind, namespace or "", name)))

    def list(self, kind, namespace=None, *, labels=None, fields=None, metadata_only=False, keep=dict):
        self._admit(kind, namespace)
        selector = dict([labels.split("=")] if labels else [])
        tests = [each.replace("!=", "=!").split("=") for each in (fields or "").split(",") if each]
        found = [
            item
            for (other, space, _), item in self.items.items()
            if other == kind
            and (namespace or space) == space
            and objects.matches(item, selector)
            and all(
                (dig(item, path, "") == value.lstrip("!")) != value.startswith("!") for path, value in tests
            )
        ]
        return list(filter(None, map(keep, found)))

    def logs(self, pod, namespace, *, tail, container=None, previous=False):
        self._admit(kinds.POD, namespace)
        self._admit("logs", namespace)
        return self.log_texts.get(f"{pod} --previous" if previous else pod, "")

    def through_proxy(self, pod, namespace, port, path):
        self._admit(kinds.POD, namespace)
        page = self.pages.get((pod, port, path), ApiError("GET", 503, "connection refused"))
        if isinstance(page, Exception):
            raise page
        return page() if callable(page) else page

    def _admit(self, kind, namespace):
        self.requests += 1
        if kind in self.forbidden or ("abroad" in self.forbidden and namespace != "team"):
            raise ApiError("GET", 403, "forbidden")

    def snapshot(self):
        return gather(self, Target.parse(self.target))

    def why(self, snapshot=None):
        return diagnose(snapshot or self.snapshot(), Target.parse(self.target), self.pools)

    def as_kubectl(self, without=()):
        items = [item for (kind, _, _), item in self.items.items() if kind not in without]
        return {"apiVersion": "v1", "kind": "List", "items": items}

    def why_from_files(self, folder, without=()):
        (folder / "dump.json").write_text(json.dumps(self.as_kubectl(without)))
        return self.why(read_dump([folder / "dump.json"]))
