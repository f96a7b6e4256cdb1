"""A cluster with a fractional, an exclusive and a time-sliced pool, and two teams."""

from aliquot.cluster import nodes
from aliquot.deploy.plan.pod_security import LEVEL_BEFORE
from aliquot.kube import kinds
from aliquot.upstream.node_labels import PROFILE_LABEL
from aliquot.upstream.object_names import POD_SECURITY_LABEL
from aliquot.util import objects
from aliquot_lab.shapes import NodeShape

TAINT = {"key": "example.dev/gpu"}
NODES = [
    NodeShape("cpu"),
    *(
        NodeShape(name, gpus=2, labels={"pool": name}, taints=["example.dev/gpu=yes:NoSchedule"])
        for name in ("shared", "whole", "dev")
    ),
]
SCIENCE = {"name": "science", "gpu": {"quota": 2}}
VISION = {"name": "vision", "parent": "science", "namespaces": ["vision", "fresh"], "gpu": {"quota": 2}}
VISION_NAMESPACE = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": "vision", "labels": {POD_SECURITY_LABEL: "baseline"}},
}
PRIVILEGED = {"privileged_namespaces": ["fresh", "vision"]}


def pools(**dev):
    """Return the three pools, with these settings for the pool dev."""
    settings = {"shared": {"kind": "fractional"}, "whole": {"kind": "exclusive"}, "dev": dev}
    return [
        {"name": name, "selector": {"pool": name}, "taints": [TAINT], **own} for name, own in settings.items()
    ]


SLICED = {
    "sharing_mode": "HamiCore",
    "pools": pools(kind="time_sliced", replicas=4),
    "queues": [SCIENCE, VISION],
    "pool_policy": "refuse",
    "allow": PRIVILEGED,
}
THREE_SLICES = SLICED | {"pools": pools(kind="time_sliced", replicas=3)}
UNSLICED = {
    "sharing_mode": "NonMemoryEnforced",
    "pools": pools(kind="fractional"),
    "queues": [{key: value for key, value in VISION.items() if key != "parent"}],
    "pool_policy": False,
}
CONSENT_TO_UNSLICE = {
    "mode_change": "NonMemoryEnforced",
    "queue_change": "science:removed,vision:top",
    "time_slicing": "none",
}


def offered(site):
    return {objects.name(node): nodes.allocatable_gpus(node) for node in site.cluster.list(kinds.NODE)}


def profile(site):
    return objects.labels(site.cluster.get(kinds.NODE, "dev")).get(PROFILE_LABEL)


def levels(site):
    """Return the Pod Security level, and the remembered one, of the namespaces vision and fresh."""
    found = [site.cluster.get(kinds.NAMESPACE, name) for name in ("vision", "fresh")]
    return [
        (objects.labels(each).get(POD_SECURITY_LABEL), objects.annotations(each).get(LEVEL_BEFORE))
        for each in found
    ]
