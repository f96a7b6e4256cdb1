"""The survey's pools and queues, and the lines that would declare them."""

import re

from aliquot.cluster.facts import Facts
from aliquot.cluster.survey import survey
from aliquot.inventory.loader import load_spec
from aliquot.kube import kinds
from aliquot.model.queues import UNLIMITED
from aliquot.reports import survey as formats
from tests.deploy.support import node
from tests.naming import names

GROUP, NODE_POOL = "eks.amazonaws.com/nodegroup", "karpenter.sh/nodepool"
TAINT = {"key": "example.com/gpu", "value": "true", "effect": "NoSchedule"}


def gpu_node(name, labels, gpus=2, taints=()):
    labels = labels | {"nvidia.com/gpu.count": "2"}
    return node(name, labels=labels, allocatable={"nvidia.com/gpu": str(gpus)}, taints=taints)


def custom(kind, name, spec):
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}, "spec": spec}


def surveyed(memory):
    return survey(Facts(memory.cluster)) | {"context": "lab", "kubeconfig": None}


def test_pools_and_queues_are_listed_and_their_lines_declare_them_as_they_are(memory, tmp_path):
    shares = {
        "gpu": {"quota": 1.5, "limit": -1, "overQuotaWeight": 2},
        "memory": {"quota": 2500000, "limit": -1},
    }
    memory.install().add(
        gpu_node("a", {GROUP: "Train_A100"}, taints=[TAINT, {"key": "repair", "effect": "NoSchedule"}]),
        gpu_node("b", {GROUP: "Train_A100"}, taints=[TAINT]),
        gpu_node("c", {NODE_POOL: "dev", "nvidia.com/device-plugin.config": "quarters"}, gpus=8),
        gpu_node("d", {GROUP: "mig", "nvidia.com/mig.config": "all-1g.5gb"}),
        custom(kinds.NODE_POOL, "burst", {"template": {"spec": {"taints": [TAINT]}}}),
        custom(kinds.NODE_POOL, "web", {"template": {"spec": {}}}),
        custom(kinds.QUEUE, "vision", {"parentQueue": "default-parent-queue", "resources": shares}),
    )

    found = surveyed(memory)

    pools = {
        each["name"]: (each["kind"], each["nodes"], each["gpus"], each["taints"]) for each in found["pools"]
    }
    assert pools == {
        "default": ("fractional", 1, 2, []),
        "Train_A100": ("fractional", 2, 4, [TAINT]),
        "dev": ("time_sliced", 1, 2, []),
        "mig": ("exclusive", 1, 2, []),
        "burst": ("fractional", 0, 0, [TAINT]),
    }
    table = formats.table({"lab": found})
    assert names(table, "dev", "time_sliced x4", f"{NODE_POOL}=dev")
    assert names(table, "vision", "default-parent-queue", 1.5, "unlimited")

    (path := tmp_path / "found.yml").write_text(text := formats.inventory({"lab": found}))
    assert ([each.name for each in load_spec(path, "lab").pools], load_spec(path, "lab").queues) == (
        ["default"],
        (),
    )
    path.write_text(re.sub("(?m)^( +)# ", r"\1", text))
    spec = load_spec(path, "lab")
    declared = {each.name: (each.replicas, each.own_profile, each.autoscaled) for each in spec.pools}
    assert (len(declared), declared["dev"], declared["train-a100"]) == (
        5,
        (4, "quarters", True),
        (None, None, False),
    )
    (queue,) = spec.queues
    assert queue.shares == {"gpu": (1.5, UNLIMITED), "cpu": (0, 0), "memory": (2500000, UNLIMITED)}


def test_queues_that_cannot_be_read_are_not_shown_as_none(memory):
    memory.install().deny("list", "queues.scheduling.run.ai")
    found = surveyed(memory)
    assert (found["queues"], found["not_readable"]) == ([], ["queues"])
    assert names(formats.table({"lab": found}), "lab", "may not list queues")
