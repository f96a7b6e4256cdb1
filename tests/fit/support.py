"""Builds manifests, and predicts their fate in a World."""

import json
import tempfile
from pathlib import Path

from aliquot.fit.manifests import read_manifest
from aliquot.fit.planned_pod import with_owners_labels
from aliquot.fit.pod_fields import for_rules
from aliquot.fit.prediction import predict
from aliquot.model.finding import Level
from aliquot.model.spec import ADMISSION_TAINT
from aliquot.why.collection import gather_for_new_pods
from aliquot.why.snapshot import InventoryFacts
from tests.why.world import HALF

IMAGE = "registry.example.com/trainer:1"
QUEUE = "kai.scheduler/queue"
MIN_MEMBER = "kai.scheduler/batch-min-member"


def template(request=HALF, *, gpus=0, queue="vision", labels=None, limits=None, **spec):
    wants = ({"nvidia.com/gpu": str(gpus)} if gpus else {}) | (limits or {})
    container = {"name": "main", "image": IMAGE, "resources": {"limits": wants}}
    metadata = {"labels": ({QUEUE: queue} if queue else {}) | (labels or {}), "annotations": dict(request)}
    return {
        "metadata": metadata,
        "spec": {"schedulerName": "kai-scheduler", "containers": [container], **spec},
    }


def pod(request=HALF, *, name="work", **options):
    made = template(request, **options)
    made["metadata"] |= {"name": name, "namespace": "team"}
    return {"apiVersion": "v1", "kind": "Pod", **made}


def mounting_secret(name):
    """Return the fields of a pod's spec with which it mounts a Secret."""
    container = {"name": "main", "image": IMAGE, "volumeMounts": [{"name": "keys", "mountPath": "/keys"}]}
    return {"containers": [container], "volumes": [{"name": "keys", "secret": {"secretName": name}}]}


def workload(kind, made=None, *, name="api", labels=None, annotations=None, **spec):
    """Return a built-in workload around a template."""
    made = made or template()
    if kind == "Job":
        made["spec"]["restartPolicy"] = "Never"
    else:
        made["metadata"]["labels"] = made["metadata"].get("labels", {}) | {"app": name}
        spec["selector"] = {"matchLabels": {"app": name}}
    version = "batch/v1" if kind == "Job" else "apps/v1"
    return custom(version, kind, name=name, labels=labels, annotations=annotations, template=made, **spec)


def custom(api_version, kind, *, name="api", labels=None, annotations=None, **spec):
    metadata = {"name": name, "namespace": "team", "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def gang(size, minimum, made=None):
    return workload("Job", made, annotations={MIN_MEMBER: str(minimum)}, parallelism=size, completions=size)


def manifest_of(*items):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "manifest.json")).write_text("\n".join(map(json.dumps, items)))
        return read_manifest([path])


def snapshot_for(world, manifest):
    planned = [
        (each.target, with_owners_labels(each, for_rules(one.pod)))
        for each in manifest.workloads
        for one in each.pod_sets
    ]
    snapshot = gather_for_new_pods(world, planned, "kai-scheduler", ADMISSION_TAINT)
    snapshot.inventory = InventoryFacts(world.pools)
    return snapshot


def predict_in(world, *items):
    """Return the prediction for a World, with no dry run."""
    manifest = manifest_of(*items)
    return predict(manifest, snapshot_for(world, manifest))


def fate(world, *items):
    """Return the prediction for the last of these workloads."""
    return predict_in(world, *items).workloads[-1]


def ids(found, level=None):
    levels = [level] if level else (Level.BLOCKER, Level.NOTE, Level.WARNING)
    return [each.id for one in levels for each in found.of_level(one)]
