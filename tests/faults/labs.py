"""The healthy labs that the faults are injected into. Each is installed with plain Helm, as by someone else."""

import sys
from functools import partial

import yaml

from aliquot.resources import ROOT
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import new
from aliquot_lab.lifecycle import NodeShape
from tests.lab.driver import Driver, eventually
from tests.shared_labs import LabSpec

SLICED = {"nvidia.com/device-plugin.config": "quarters"}
QUARTERS = {
    "version": "v1",
    "sharing": {"timeSlicing": {"resources": [{"name": "nvidia.com/gpu", "replicas": 4}]}},
}
PROFILES = {"create": True, "name": "profiles", "data": {"quarters": yaml.safe_dump(QUARTERS)}}
UNLIMITED = {"quota": -1, "limit": -1}
TEAM = {"gpu": {"quota": 0, "limit": 4}, "cpu": UNLIMITED, "memory": UNLIMITED}
TAINT = "nvidia.com/gpu=present:NoSchedule"
POOLS = [
    {"name": name, "selector": {"pool": name}, "taints": [{"key": "nvidia.com/gpu"}], **terms}
    for name, terms in {
        "whole": {"kind": "exclusive"},
        "sliced": {"kind": "time_sliced", "replicas": 4, "profile": "quarters"},
        "shared": {"kind": "fractional"},
    }.items()
]

# For the labs whose nodes have no label of a pool.
SECOND_NODE_EXCLUSIVE = [
    {"name": "shared", "kind": "fractional", "selector": {"kubernetes.io/hostname": "gpu-1"}},
    {"name": "whole", "kind": "exclusive", "selector": {"kubernetes.io/hostname": "gpu-2"}},
]


def declare(lab, groups=None, **variables):
    """Add variables of the cluster, and groups of other hosts, to a lab's inventory."""
    inventory = yaml.safe_load(lab.inventory.read_text()) | (groups or {})
    inventory["gpu_clusters"]["hosts"]["lab"] |= variables
    lab.inventory.write_text(yaml.safe_dump(inventory))


def declare_hosts(lab):
    """Add the nodes to the group gpu_nodes. The folder that stands for a node's files is reached without SSH."""
    hosts = {
        root.parent.name: {
            "ansible_connection": "local",
            "ansible_python_interpreter": sys.executable,
            "aliquot_node_of": "lab",
            "aliquot_node_root": str(root),
        }
        for root in lab.state.glob("nodes/*/root")
    }
    declare(lab, {"gpu_nodes": {"hosts": hosts}})


def _prepare(mode, variables, pools_chart, lab):
    declare(lab, aliquot_queues=[{"name": "team", "gpu": TEAM["gpu"], "namespaces": ["team"]}], **variables)
    driver, charts = Driver(lab), ROOT / "charts"
    driver.create(new(kinds.NAMESPACE, "team"))
    # With its namespace in place, no run of the suite waits for the last one's to be deleted.
    where = ("--namespace", "aliquot-system", "--create-namespace")
    driver.helm(
        "install",
        "conformance",
        charts / "gpu-conformance",
        *where,
        "--values",
        "-",
        values={"sharingMode": mode},
    )
    if pools_chart:
        driver.helm("install", "pools", charts / "gpu-pools", "--values", "-", values=pools_chart)
    resources = {name: figures | {"overQuotaWeight": 1} for name, figures in TEAM.items()}
    eventually(lambda: driver.create(new(kinds.QUEUE, "team", spec={"resources": resources})))


def _spec(name, mode, pins, nodes, *, kai_values=None, variables=None, pools_chart=None):
    return LabSpec(
        f"faults-{name}",
        mode,
        pins,
        nodes,
        operator_values={"devicePlugin": {"config": PROFILES}},
        kai_values=kai_values,
        prepare=partial(_prepare, mode, variables or {}, pools_chart),
    )


ONE_NODE = (NodeShape("gpu-1", gpus=2),)
NV = _spec(
    "nv", "NvFractions", "2026-11", (*ONE_NODE, NodeShape("gpu-2", gpus=1), NodeShape("gpu-3", gpus=1))
)
HAMI = _spec("hami", "HamiCore", "2026-11", (*ONE_NODE, NodeShape("gpu-2", gpus=1)))
UNENFORCED = _spec(
    "unenforced", "NonMemoryEnforced", "2026-08", ONE_NODE, kai_values={"global": {"gpuSharing": True}}
)
DISABLED = _spec(
    "disabled",
    "Disabled",
    "2026-06",
    (NodeShape("gpu-1", gpus=2, labels=SLICED | {"pool": "sliced"}),),
    kai_values={},
    variables={
        "aliquot_pools": [
            {"name": "sliced", "kind": "time_sliced", "replicas": 4, "selector": {"pool": "sliced"}}
        ]
    },
)
POOLED = _spec(
    "pooled",
    "NonMemoryEnforced",
    "2026-11",
    (
        NodeShape("cpu-1"),
        NodeShape("gpu-1", gpus=2, labels={"pool": "whole"}, taints=[TAINT]),
        NodeShape("gpu-2", gpus=1, labels={"pool": "sliced"} | SLICED, taints=[TAINT]),
        NodeShape("gpu-3", gpus=1, labels={"pool": "shared"}, taints=[TAINT]),
    ),
    variables={"aliquot_pools": POOLS, "aliquot_pool_policy": "warn"},
    pools_chart={"pools": POOLS, "policy": {"action": "warn"}},
)


def title(spec):
    """Return what docs/development/faults.md calls a lab."""
    return spec.mode + (" with pools" if spec is POOLED else "")


def node_options(spec):
    """Return the options that keep a run of the suite to the nodes that matter."""
    return () if spec is POOLED else ("--node", "gpu-1")
