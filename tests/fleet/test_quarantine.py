"""A run closes failed nodes up to a share of each pool. The suite's report is given, and the cluster is in memory."""

import json

import pytest

from aliquot.cluster.node_admission import admission_of
from aliquot.cluster.proofs.entries import NodeRecord
from aliquot.fleet.conformance import Interrupted, Runner
from aliquot.fleet.quarantine import quarantine_failed
from aliquot.kube import kinds
from aliquot.util import objects
from aliquot_lab.shapes import NodeShape
from tests.cluster.proofs.support import PROOF, after_failure, failed, proved
from tests.fleet.test_node_states import close, grow, store
from tests.naming import names
from tests.reports.support import report, validate, with_coverage

KEY = "aliquot.dev/unproved"


def failing(memory, *entries):
    """Store the entries, and return a report in which their nodes have failed."""
    store(memory, *entries)
    made = with_coverage(report("lab", "failed"), nodes=0)
    fields = {"state": "failed", "since": None, "fractions": 0, "reason": "it failed"}
    made["coverage"]["nodes"] |= {
        each.name: fields | {"failed_checks": list(each.failures)} for each in entries
    }
    return made


def actions(memory, made, percent):
    return {each["node"]: each["action"] for each in quarantine_failed(memory.spec(), made, percent)}


def closed(memory):
    found = (admission_of(node, KEY) for node in memory.cluster.list(kinds.NODE))
    return {each.node: each.reason for each in found if each.tainted}


def test_a_red_on_every_node_closes_only_the_share_however_many_nights_it_lasts(memory):
    grow(memory, 5, node_admission=True)
    by_a_pool = after_failure(NodeRecord("gpu-1"), 0, "memory.pool")
    made = failing(memory, by_a_pool, *(failed(f"gpu-{number}", hour=9 - number) for number in (2, 3, 4, 5)))
    held_back = dict.fromkeys(["gpu-1", "gpu-2", "gpu-3"], "held_back")

    assert actions(memory, made, 59) == held_back | {"gpu-4": "closed", "gpu-5": "closed"}
    with memory.writing_nothing():
        assert actions(memory, made, 59) == held_back | dict.fromkeys(["gpu-4", "gpu-5"], "already_closed")
    assert closed(memory) == {"gpu-4": "Quarantined", "gpu-5": "Quarantined"}
    actions(memory, made, 99)
    assert closed(memory).keys() == {"gpu-2", "gpu-3", "gpu-4", "gpu-5"}


@pytest.mark.parametrize("state", ["new", "cordoned", "NotReady", "closed by its condition"])
def test_a_node_that_takes_no_tenants_uses_up_the_share(memory, state):
    grow(memory, 2, node_admission=True)
    if state in ("new", "closed by its condition"):
        close(memory, "gpu-2", None if state == "new" else "Proving")
    changes = {
        "cordoned": {"spec": {"unschedulable": True}},
        "NotReady": {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}},
        "closed by its condition": {"spec": {"taints": None}},
    }
    memory.edit(kinds.NODE, "gpu-2", changes.get(state, {}))

    assert actions(memory, failing(memory, failed("gpu-1")), 50) == {"gpu-1": "held_back"}
    assert "gpu-1" not in closed(memory)


def test_each_pool_has_a_share_of_its_own(memory):
    grow(memory, 4)
    memory.edit(kinds.NODE, "gpu-1", {"metadata": {"labels": {"pool": "small"}}})
    pools = [
        {"name": "small", "kind": "fractional", "selector": {"pool": "small"}},
        {"name": "rest", "kind": "fractional"},
    ]
    memory.declare(pools=pools, node_admission=True)

    made = failing(memory, failed("gpu-1"), failed("gpu-2"))

    assert actions(memory, made, 50) == {"gpu-1": "held_back", "gpu-2": "closed"}


def test_a_node_that_has_since_passed_or_been_replaced_stays_open(memory):
    grow(memory, 4, node_admission=True)
    made = failing(memory, failed("gpu-1"), failed("gpu-2"))
    store(memory, proved("gpu-1"))
    memory.remove(kinds.NODE, "gpu-2")
    memory.add_node(NodeShape("gpu-2", gpus=2))
    memory.settle()

    with memory.writing_nothing():
        assert actions(memory, made, 99) == {"gpu-1": "held_back", "gpu-2": "held_back"}


@pytest.mark.parametrize("obstacle", ["aliquot_node_admission", "forbidden", "another cluster"])
def test_what_keeps_a_node_open_is_reported(memory, obstacle):
    grow(memory, 2, node_admission=True)
    made = failing(memory, failed("gpu-1"))
    uid = {"cluster_uid": "0b6c3c1e-6a5e-4a0b-9d53-5f1f0f6c2d11"} if obstacle == "another cluster" else {}
    memory.declare(node_admission=obstacle != "aliquot_node_admission", **uid)
    if obstacle == "forbidden":
        memory.deny("patch", "nodes")

    (decision,) = quarantine_failed(memory.spec(), made, 50)

    assert (decision["action"], closed(memory)) == ("held_back", {})
    assert obstacle in decision["reason"]


@pytest.fixture
def conform(memory, user, monkeypatch):
    """Return a function that runs `aliquot conform` on two nodes, with a suite that finds both failed."""
    grow(memory, 2, node_admission=True)
    reports = {"lab": failing(memory, failed("gpu-1"), failed("gpu-2", hour=1))}

    def conform(*options, is_interrupted=False):
        def run(*_):
            if is_interrupted:
                raise Interrupted(reports)
            return reports

        monkeypatch.setattr(Runner, "run", run)
        return user.run("conform", "-i", str(memory.inventory), f"--report-dir={user.folder}/out", *options)

    return conform


def test_every_format_says_what_was_closed_and_what_was_held_back(memory, user, conform):
    code, out, _ = conform("--quarantine=50")

    validate("fleet", fleet := json.loads((user.folder / "out/fleet.json").read_text()))
    decisions = [(each["node"], each["action"]) for each in fleet["clusters"][0]["quarantine"]]
    assert (code, decisions) == (1, [("gpu-1", "closed"), ("gpu-2", "held_back")])
    for text in (out, *((user.folder / "out" / name).read_text() for name in ("summary.md", "index.html"))):
        assert names(text, "quarantined by this run", "gpu-1")
        assert names(text, "NOT quarantined", "gpu-2", "50%", "1 of 2")
    node = memory.cluster.get(kinds.NODE, "gpu-1")
    assert PROOF in objects.condition(node, "GpuSharingProved")["message"]


def test_nothing_is_closed_unasked_or_by_an_interrupted_run(memory, conform):
    with memory.writing_nothing():
        assert conform()[0] == conform("--quarantine=50", is_interrupted=True)[0] == 1
        for options in (["--quarantine=0"], ["--quarantine=100"], ["--quarantine=9", "--profile=read-only"]):
            assert conform(*options)[0] == 2
