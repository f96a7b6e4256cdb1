"""The shared lab of the admission tests. Its GPU nodes are born closed, and the product's roles install its stack."""

from aliquot.cluster.node_admission import admission_of
from aliquot.deploy.apply.run import DeployRun
from aliquot.deploy.lock import Lock
from aliquot.inventory.loader import load_spec
from aliquot.kube import kinds
from aliquot.resources import CHARTS
from aliquot_lab.lifecycle import NodeShape
from tests.deploy.in_process import play
from tests.faults.labs import declare
from tests.shared_labs import LabSpec
from tests.suite.support import site_of

KEY = "aliquot.dev/unproved"
POOLS = [
    {"name": "shared", "kind": "fractional", "selector": {"pool": "shared"}, "autoscaled": True},
    {"name": "whole", "kind": "exclusive", "selector": {"pool": "whole"}},
    {"name": "sliced", "kind": "time_sliced", "replicas": 2, "selector": {"pool": "sliced"}},
]


def born_closed(name, pool):
    return NodeShape(name, gpus=1, labels={"pool": pool}, taints=[f"{KEY}:NoSchedule"])


def install(lab):
    declare(lab, aliquot_node_admission=True, aliquot_pools=POOLS)
    with site_of(lab) as site:
        play(
            DeployRun(load_spec(lab.inventory, "lab"), site.cluster, Lock(site.cluster, "test"), False, print)
        )
        # With its namespace in place, no run waits for the last one's to be deleted.
        install_chart(site, load_spec(lab.inventory, "lab").mode, aliquot_pools=POOLS)


def install_chart(site, mode, **variables):
    """Install gpu-conformance with the admitter and the nightly quarantine. The lab has no image, so neither starts."""
    variables |= {"aliquot_pins": "2026-11", "aliquot_platform": "generic", "aliquot_node_admission": True}
    nightly = {"enabled": True, "suspend": True, "cluster": "lab", "image": "example.com/aliquot:1"}
    nightly |= {"variables": variables, "profile": "smoke", "quarantine": {"enabled": True, "maxPercent": 50}}
    values = {
        "sharingMode": mode,
        "nightly": nightly,
        "admission": {"enabled": True, "replicas": 0, "karpenter": True},
    }
    where = ("--namespace", "aliquot-system", "--create-namespace", "--values", "-")
    site.driver.helm("install", "conformance", CHARTS / "gpu-conformance", *where, values=values)


NODES = (
    NodeShape("cpu-1"),
    born_closed("gpu-1", "shared"),
    born_closed("gpu-2", "shared"),
    born_closed("whole-1", "whole"),
    born_closed("sliced-1", "sliced"),
)
ADMISSION = LabSpec("admission", nodes=NODES, upstream=False, prepare=install)


def state(cluster, name):
    return admission_of(cluster.get(kinds.NODE, name), KEY)


def events(cluster, name):
    """Return the reasons of aliquot's Events on a node, in the order in which they were made."""
    found = cluster.list(kinds.EVENT, "default", fields=f"involvedObject.name={name}")
    ours = [each for each in found if each.get("source", {}).get("component") == "aliquot"]
    return [
        each["reason"] for each in sorted(ours, key=lambda each: int(each["metadata"]["resourceVersion"]))
    ]
