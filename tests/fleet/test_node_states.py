"""`aliquot nodes` on in-memory clusters."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from aliquot.cluster.listing import read_nodes, read_pods
from aliquot.cluster.node_admission import CONDITION, AdmissionReason, taint
from aliquot.cluster.proofs.coverage import FractionStart
from aliquot.cluster.proofs.entries import NodeRecord, StoredProof, UncappedSighting, UnprovedWindow
from aliquot.cluster.proofs.fingerprint import take_fingerprints
from aliquot.cluster.proofs.store import shard_of
from aliquot.cluster.stack import InstalledStack
from aliquot.kube import kinds
from aliquot.model import schema
from aliquot.model.spec import SYSTEM_NAMESPACE
from aliquot.util import durations, objects
from aliquot_lab.shapes import NodeShape
from tests.cluster.proofs.support import PROOF, after_failure, failed, failure, store_entries
from tests.naming import names
from tests.reports.support import validate


def grow(memory, last, **variables):
    """Install the stack on the nodes gpu-1 to gpu-LAST."""
    memory.install(**variables)
    for number in range(2, last + 1):
        memory.add_node(NodeShape(f"gpu-{number}", gpus=2))
    memory.settle()


def proof_of(memory, name, days=0):
    """Return the entry of a node that was proved some days ago, with the fingerprint that the suite takes."""
    cluster = memory.cluster
    policy = InstalledStack(cluster).cluster_policy
    nodes = [node for node in read_nodes(cluster) if objects.name(node) == name]
    (fingerprint,) = take_fingerprints(nodes, read_pods(cluster), memory.spec().mode, policy).values()
    return NodeRecord(name, StoredProof(datetime.now(UTC) - timedelta(days), fingerprint))


def store(memory, *entries):
    uids = {objects.name(node): node["metadata"]["uid"] for node in read_nodes(memory.cluster)}
    store_entries(memory.cluster, {uids[entry.name]: entry for entry in entries})


def close(memory, name, reason=None, message=""):
    changes = {"spec": {"taints": [taint("aliquot.dev/unproved")]}}
    if reason:
        condition = {"type": CONDITION, "status": "False", "reason": reason, "message": message}
        others = memory.cluster.get(kinds.NODE, name)["status"]["conditions"]
        changes["status"] = {"conditions": [*others, condition]}
    memory.edit(kinds.NODE, name, changes)


def listed(user, inventory, *options):
    """Return the exit code, each cluster by name with its nodes by name, and the table."""
    code, out, _ = user.run("nodes", "-i", str(inventory), "--json", *options)
    validate("nodes", fleet := json.loads(out))
    same_code, text, _ = user.run("nodes", "-i", str(inventory), *options)
    assert same_code == code
    clusters = {
        each["cluster"]: each | {"nodes": each["nodes"] and {node["name"]: node for node in each["nodes"]}}
        for each in fleet["clusters"]
    }
    return code, clusters, text


def states(cluster):
    return {name: node["state"] for name, node in cluster["nodes"].items()}


@pytest.mark.parametrize("mode", ["NvFractions", "HamiCore"])
def test_each_node_has_its_state_its_age_its_changes_and_its_fractions(memory, user, mode):
    grow(memory, 5, sharing_mode=mode)
    proofs = [proof_of(memory, name, days) for name, days in {"gpu-1": 3, "gpu-2": 9, "gpu-3": 1}.items()]
    store(memory, *proofs, failed("gpu-4"))
    memory.edit(kinds.NODE, "gpu-3", {"status": {"nodeInfo": {"bootID": "rebooted"}}})
    for name, node in {"a": "gpu-1", "b": "gpu-1", "exposed": "gpu-4"}.items():
        memory.add_tenant(name, fraction="0.25", node=node)
    memory.add_tenant("whole", node="gpu-5")
    memory.edit(kinds.NODE, "gpu-5", {"spec": {"unschedulable": True}})

    with memory.writing_nothing():
        code, clusters, text = listed(user, memory.inventory)

    nodes = clusters["lab"]["nodes"]
    assert code == 1
    assert [(name, node["state"], node["fractions"]) for name, node in nodes.items()] == [
        ("gpu-4", "failed", 1),
        ("gpu-2", "stale", 0),
        ("gpu-3", "stale", 0),
        ("gpu-5", "never", 0),
        ("gpu-1", "proved", 2),
    ]
    assert (nodes["gpu-1"]["age_seconds"] // 86400, nodes["gpu-5"]["age_seconds"]) == (3, None)
    assert {name: node["changes"] for name, node in nodes.items() if node["changes"]} == {
        "gpu-3": [{"part": "boot id", "then": proofs[2].proof.fingerprint["boot id"], "now": "rebooted"}]
    }
    assert (nodes["gpu-4"]["uncovered"], nodes["gpu-4"]["failures"][0]["check"]) == (
        ["default/exposed"],
        PROOF,
    )
    assert [node["left_out"] for node in nodes.values()] == [None, None, None, "cordoned", None]
    rows = {line.split()[0]: line for line in text.splitlines()}
    assert names(rows["gpu-1"], "proved", "3d")
    assert names(rows["gpu-3"], "stale", "boot id", "rebooted")
    assert names(rows["gpu-2"], "9d", "aliquot_proof_max_age")
    assert names(rows["lab:"], "2 of 3")


def test_a_node_with_no_proof_counts_only_through_its_fractions(memory, user):
    grow(memory, 2)
    store(memory, proof_of(memory, "gpu-1"))
    memory.add_tenant("covered", fraction="0.5")
    assert listed(user, memory.inventory)[0] == 0

    memory.add_tenant("uncovered", fraction="0.5", node="gpu-2")
    assert listed(user, memory.inventory)[0] == 10
    assert listed(user, memory.declare(required_coverage=50))[0] == 0


def test_a_fraction_from_before_a_repair_is_not_covered(memory, user):
    grow(memory, 1)
    memory.add_tenant("early", fraction="0.5")
    window = UnprovedWindow(None, datetime.now(UTC) + timedelta(minutes=1))
    store(memory, replace(proof_of(memory, "gpu-1"), windows=(window,)))

    code, clusters, _ = listed(user, memory.inventory)

    node = clusters["lab"]["nodes"]["gpu-1"]
    assert (code, node["state"], node["uncovered"]) == (10, "proved", ["default/early"])


def test_a_pod_that_was_found_uncapped_is_a_finding_unless_that_check_is_skipped(memory, user):
    grow(memory, 1)
    memory.add_tenant("greedy", fraction="0.5")
    start = FractionStart.of(memory.cluster.get(kinds.POD, "greedy", "default"))
    sighting = UncappedSighting(datetime.now(UTC), "audit.inside", start.key)
    store(memory, proof_of(memory, "gpu-1").after_sightings({sighting: start.started}))

    code, clusters, text = listed(user, memory.inventory)

    (found,) = clusters["lab"]["nodes"]["gpu-1"]["uncapped"]
    assert (code, found["pod"], found["check"]) == (1, "default/greedy", "audit.inside")
    assert names(text, "default/greedy")
    assert listed(user, memory.declare(skip_checks={"audit.inside": "A reason."}))[0] == 0


def test_a_failure_has_its_cause_and_its_fix_if_this_version_knows_them(memory, user):
    grow(memory, 2, sharing_mode="HamiCore")
    for name, cause in {"gpu-1": "limit-wrong", "gpu-2": "of-a-later-version"}.items():
        store(memory, NodeRecord(name, failures={PROOF: replace(failure(0), cause=cause)}))

    _, clusters, text = listed(user, memory.inventory)

    known, unknown = (node["failures"][0]["cause"] for node in clusters["lab"]["nodes"].values())
    assert (known["id"], unknown) == ("limit-wrong", None)
    assert known["fix"] in text
    assert names(text, "gpu-2", failure(0).message)


def test_a_skipped_checks_failure_is_excused_as_in_the_verdict(memory, user):
    grow(memory, 1)
    store(memory, after_failure(proof_of(memory, "gpu-1"), 1, "memory.pool"))

    assert listed(user, memory.inventory)[0] == 1
    assert listed(user, memory.declare(skip_checks={"memory.pool": "known"}))[0] == 0


def test_a_node_that_is_promised_no_cap_needs_no_proof(memory, user):
    grow(memory, 2)
    memory.edit(kinds.NODE, "gpu-2", {"metadata": {"labels": {"pool": "whole"}}})
    pools = [
        {"name": "whole", "kind": "exclusive", "selector": {"pool": "whole"}},
        {"name": "shared", "kind": "fractional"},
    ]
    _, clusters, _ = listed(user, memory.declare(pools=pools))
    assert states(clusters["lab"]) == {"gpu-1": "never", "gpu-2": "not_applicable"}

    memory.add_tenant("a", fraction="0.5")
    code, clusters, _ = listed(user, memory.declare(sharing_mode="NonMemoryEnforced"))
    assert (code, clusters["lab"]["coverage"], clusters["lab"]["nodes"]["gpu-1"]["fractions"]) == (0, None, 1)
    assert set(states(clusters["lab"]).values()) == {"not_applicable"}


def test_admission_is_shown_and_only_its_failure_is_a_finding(memory, user):
    grow(memory, 4)
    close(memory, "gpu-2")
    close(memory, "gpu-3", "WaitingForStack", "no driver\x1b[2J\nyet")
    code, clusters, text = listed(user, memory.inventory)
    found = [
        (node["admission"]["tainted"], node["admission"]["reason"])
        for node in clusters["lab"]["nodes"].values()
    ]
    assert (code, found) == (0, [(False, None), (True, None), (True, "WaitingForStack"), (False, None)])
    assert "\x1b" not in text
    assert "\nyet" not in text

    close(memory, "gpu-4", "ProofFailed")
    assert listed(user, memory.inventory)[0] == 1


def test_the_schema_has_every_reason_of_admission():
    admission = schema.load("nodes")["$defs"]["node"]["properties"]["admission"]
    assert admission["properties"]["reason"]["enum"] == [*AdmissionReason, None]


def test_a_part_of_the_record_that_cannot_be_read_is_not_taken_for_no_entry(memory, user):
    grow(memory, 2)
    store(memory, proof_of(memory, "gpu-1"), failed("gpu-2"))
    memory.edit(kinds.CONFIG_MAP, shard_of("gpu-2"), {"data": {"format_version": "2"}}, SYSTEM_NAMESPACE)

    code, clusters, text = listed(user, memory.inventory)

    assert (code, states(clusters["lab"])) == (10, {"gpu-1": "proved", "gpu-2": "unknown"})
    assert shard_of("gpu-2") in text


def test_a_cluster_that_cannot_be_read_hides_no_other(memory, new_memory_cluster, user):
    grow(memory, 1)
    store(memory, proof_of(memory, "gpu-1"))
    (forbidding := new_memory_cluster()).deny("list", "pods")
    lab = yaml.safe_load(memory.inventory.read_text())["gpu_clusters"]["hosts"]["lab"]
    hosts = {
        "no-context": lab | {"aliquot_context": "absent"},
        "forbidden": lab | {"aliquot_kubeconfig": str(forbidding.kubeconfig)},
        "another": lab,
        "lab": lab,
    }
    inventory = user.folder / user.file("fleet.yml", {"gpu_clusters": {"hosts": hosts}})

    code, clusters, text = listed(user, inventory)

    assert (code, states(clusters.pop("lab"))) == (10, {"gpu-1": "proved"})
    assert [(each["nodes"], len(each["problems"])) for each in clusters.values()] == [(None, 1)] * 3
    assert all(names(text, name) for name in (*hosts, "gpu-1"))
    for option in ("--limit=l*", "--cluster=lab"):
        code, clusters, _ = listed(user, inventory, option)
        assert (code, list(clusters)) == (0, ["lab"])
    store(memory, failed("gpu-1"))
    assert listed(user, inventory)[0] == 1


@pytest.mark.parametrize("option", ["--cluster=prdo", "--limit=none", "--limit="])
def test_a_selection_of_no_cluster_is_bad_input(user, option):
    assert user.run("nodes", "-i", user.inventory(), option)[0] == 2


def test_more_nodes_and_fractions_cost_no_more_requests(memory, user):
    def requests():
        memory.calls.clear()
        user.run("nodes", "-i", str(memory.inventory))
        return len(memory.calls)

    grow(memory, 1)
    few = requests()
    for number in range(2, 8):
        memory.add_node(NodeShape(f"gpu-{number}", gpus=2))
        memory.add_tenant(f"t{number}", fraction="0.5", node=f"gpu-{number}")

    assert requests() == few <= 21


def test_an_age_has_one_unit():
    ages = [-5, 119, 120, 7199, 47 * 3600, 48 * 3600]
    assert list(map(durations.brief, ages)) == ["0s", "119s", "2m", "119m", "47h", "2d"]
