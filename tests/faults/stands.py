"""The healthy labs that the faults are put into. Each is installed with plain Helm, as by someone else."""

from contextlib import contextmanager
from dataclasses import dataclass, field

import yaml

from aliquot.kube import Cluster
from aliquot_lab import lifecycle
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import holds, new
from aliquot_lab.lifecycle import NodeShape
from tests.lab.driver import eventually
from tests.suite.support import ENFORCERS, ROOT, Site

VERSIONS = {
    # Pin set: GPU Operator, driver, KAI.
    "2026-06": ("v26.3.3", "580.126.20", "v0.16.8"),
    "2026-08": ("v26.7.0", "595.91.07", "v0.17.0"),
    "2026-11": ("v26.7.2", "615.71.09", "v0.18.9"),
}
SLICED = {"nvidia.com/device-plugin.config": "quarters"}
QUARTERS = {
    "version": "v1",
    "sharing": {"timeSlicing": {"resources": [{"name": "nvidia.com/gpu", "replicas": 4}]}},
}
PROFILES = {"create": True, "name": "profiles", "data": {"quarters": yaml.safe_dump(QUARTERS)}}
UNLIMITED = {"quota": -1, "limit": -1}
TEAM = {"gpu": {"quota": 0, "limit": 4}, "cpu": UNLIMITED, "memory": UNLIMITED}


@dataclass(frozen=True, eq=False)
class Stand:
    mode: str
    pins: str
    kai_values: dict
    nodes: tuple = (NodeShape("gpu-1", gpus=2),)
    variables: dict = field(default_factory=dict)
    pools_chart: dict | None = None
    focus: tuple = ("--node", "gpu-1")
    """Keeps a run to the nodes that matter."""

    def __str__(self):
        return self.mode + (" with pools" if self.pools_chart else "")

    @contextmanager
    def running(self, directory):
        with lifecycle.running(directory, mode=self.mode, pins=self.pins, nodes=self.nodes) as lab:
            inventory = yaml.safe_load(lab.inventory.read_text())
            inventory["gpu_clusters"]["hosts"]["lab"] |= {
                "aliquot_queues": [{"name": "team", "gpu": TEAM["gpu"]}],
                **self.variables,
            }
            lab.inventory.write_text(yaml.safe_dump(inventory))
            with Cluster("lab", lab.kubeconfig) as cluster:
                site = Site(lab, cluster)
                self._install(site.driver)
                yield site

    def _install(self, driver):
        operator, gpu_driver, kai = VERSIONS[self.pins]
        driver.install(
            "gpu-operator",
            operator,
            {"driver": {"version": gpu_driver}, "devicePlugin": {"config": PROFILES}},
        )
        if self.mode in ENFORCERS:
            driver.install(*ENFORCERS[self.mode])
        for node in (node for node in self.nodes if node.gpus):
            driver.await_gpus(node.name)
        driver.install("kai-scheduler", kai, self.kai_values)
        driver.await_kai()
        # With its namespace in place, no run of the suite waits for the last one's to be deleted.
        chart = ROOT / "charts" / "gpu-conformance"
        where = ("--namespace", "aliquot-system", "--create-namespace")
        driver.helm(
            "install", "conformance", chart, *where, "--values", "-", values={"sharingMode": self.mode}
        )
        if self.pools_chart:
            driver.helm(
                "install", "pools", chart.with_name("gpu-pools"), "--values", "-", values=self.pools_chart
            )
        resources = {name: figures | {"overQuotaWeight": 1} for name, figures in TEAM.items()}
        eventually(lambda: driver.create(new(kinds.QUEUE, "team", spec={"resources": resources})))
        if self.mode == "NvFractions":
            eventually(
                lambda: all(
                    holds(node, "gpu-fractioning.nvidia.com/Ready") for node in driver.all(kinds.NODE)
                )
            )


NV = Stand(
    "NvFractions",
    "2026-11",
    {"global": {"gpuSharingMode": "NvFractions"}},
    nodes=(NodeShape("gpu-1", gpus=2), NodeShape("gpu-2", gpus=1), NodeShape("gpu-3", gpus=1)),
)
HAMI = Stand("HamiCore", "2026-11", {"global": {"gpuSharingMode": "HamiCore"}})
UNENFORCED = Stand("NonMemoryEnforced", "2026-08", {"global": {"gpuSharing": True}})
DISABLED = Stand(
    "Disabled",
    "2026-06",
    {},
    nodes=(NodeShape("gpu-1", gpus=2, labels=SLICED | {"pool": "sliced"}),),
    variables={
        "aliquot_pools": [
            {"name": "sliced", "kind": "time_sliced", "replicas": 4, "selector": {"pool": "sliced"}}
        ]
    },
)
TAINT = "nvidia.com/gpu=present:NoSchedule"
POOLS = [
    {"name": name, "selector": {"pool": name}, "taints": [{"key": "nvidia.com/gpu"}], **terms}
    for name, terms in {
        "whole": {"kind": "exclusive"},
        "sliced": {"kind": "time_sliced", "replicas": 4, "profile": "quarters"},
        "shared": {"kind": "fractional"},
    }.items()
]
POOLED = Stand(
    "NonMemoryEnforced",
    "2026-11",
    {"global": {"gpuSharingMode": "NonMemoryEnforced"}},
    nodes=(
        NodeShape("cpu-1"),
        NodeShape("gpu-1", gpus=2, labels={"pool": "whole"}, taints=[TAINT]),
        NodeShape("gpu-2", gpus=1, labels={"pool": "sliced"} | SLICED, taints=[TAINT]),
        NodeShape("gpu-3", gpus=1, labels={"pool": "shared"}, taints=[TAINT]),
    ),
    variables={"aliquot_pools": POOLS, "aliquot_pool_policy": "warn"},
    pools_chart={"pools": POOLS, "policy": {"action": "warn"}},
    focus=(),
)
