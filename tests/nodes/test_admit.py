"""One run of admission opens a node only after a proof that passed on that very Node and was recorded."""

import json
import threading
from datetime import UTC, datetime

import pytest

from aliquot.cli import main
from aliquot.cluster.node_admission import AdmissionReason
from aliquot.cluster.node_closing import close_node, quarantine_node, write_condition
from aliquot.cluster.proofs.entries import CapFailure, NodeRecord
from aliquot.cluster.proofs.store import EntryChange, shard_of, write_shard
from aliquot.deploy.lock import Lock
from aliquot.kube import background, kinds
from aliquot.nodes import attempt
from aliquot.nodes.proving import PROOF, TWO_HALVES, WHOLE_GPU
from aliquot.nodes.rules import retry_seconds
from aliquot.suite.outcomes import CapNotHolding, Untested
from aliquot.suite.pods.manifests import ADMISSION_LABEL, NAMESPACE, RUN_LABEL
from aliquot.suite.pods.workspace import Workspace
from aliquot.suite.timeouts import Timeouts
from aliquot.upstream.node_labels import UPGRADE_REQUIRED, UPGRADE_STATE_LABEL
from aliquot_lab.shapes import NodeShape
from tests.admission import TAINT
from tests.lab.driver import eventually
from tests.nodes.conftest import NAMES
from tests.nodes.labs import KEY, events

ESCAPE = CapNotHolding("it got too much")


def command(scripted, *arguments):
    return main(["nodes", "admit", "-i", str(scripted.memory.inventory), "--cluster=lab", *arguments])


def uid_of(scripted, name):
    return scripted.cluster.get(kinds.NODE, name)["metadata"]["uid"]


def store_failure(scripted, name, check):
    failure = CapFailure("earlier", datetime.now(UTC), "it got too much")
    change = EntryChange(uid_of(scripted, name), name, lambda _: NodeRecord(name, failures={check: failure}))
    write_shard(scripted.cluster, shard_of(name), [change])


def add_probe(scripted, name, labels):
    metadata = {"name": name, "namespace": NAMESPACE, "labels": {RUN_LABEL: "abcdef", **labels}}
    spec = {"containers": [{"name": "probe", "image": "python"}]}
    scripted.memory.add({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def test_it_records_then_publishes_then_lifts_and_leaves_other_taints(scripted):
    other = {"key": "team", "effect": "PreferNoSchedule"}
    scripted.install().memory.edit(kinds.NODE, "gpu-1", {"spec": {"taints": [other, TAINT]}})

    assert scripted.admit() == {"gpu-1": "Proved"}

    assert scripted.cluster.get(kinds.NODE, "gpu-1")["spec"]["taints"] == [other]
    written = [call.resource for call in scripted.memory.writes if call.name in ("gpu-1", shard_of("gpu-1"))]
    assert written[-3:] == ["configmaps", "nodes/status", "nodes"]
    assert events(scripted.cluster, "gpu-1") == ["Proving", "Proved"]
    assert all(scripted.record["gpu-1"].proof.fingerprint.values())
    assert scripted.cluster.get(kinds.NAMESPACE, NAMESPACE) is None


@pytest.mark.parametrize(
    ("acts", "code", "outcome", "tries"),
    [
        ([], 0, "Proved", 1),
        ([Untested("the probe was evicted")], 0, "Proved", 2),
        ([ESCAPE], 1, "ProofFailed", 1),
        ([Untested("no image")] * 3, 10, "Untested", 3),
        ([KeyError("a bug")] * 3, 10, "Untested", 3),
    ],
)
def test_the_exit_code_and_the_json_follow_the_proof(scripted, capsys, acts, code, outcome, tries):
    scripted.install("gpu-1", "gpu-2").acts["gpu-2"] = list(acts)

    assert command(scripted, "--json") == code

    nodes = json.loads(capsys.readouterr().out)["nodes"]
    assert [(each["node"], each["outcome"], each["admitted"]) for each in nodes] == [
        ("gpu-1", "Proved", True),
        ("gpu-2", outcome, code == 0),
    ]
    assert scripted.closed == ["gpu-2"] * bool(code)
    assert scripted.state("gpu-2").reason == events(scripted.cluster, "gpu-2")[-1] == outcome
    assert scripted.tries == {"gpu-1": 1, "gpu-2": tries}


def test_with_no_closed_node_it_writes_nothing(scripted):
    with scripted.install().memory.writing_nothing():
        assert command(scripted) == 0
        assert command(scripted, "--node=gpu-1") == 10


@pytest.mark.parametrize(
    "arguments",
    [
        ["--node=gpu-9"],
        ["--parallel=0"],
        ["--timeout=nan"],
        ["--wait=forever=1"],
        ["--listen=:0"],
        ["--watch", "--json"],
        ["--watch", "--listen=127.0.0.1"],
        ["--watch", "--listen=127.0.0.1:99999"],
        ["--watch", "--listen="],
    ],
)
def test_bad_options_write_nothing(scripted, arguments):
    with scripted.install("gpu-1").memory.writing_nothing():
        assert command(scripted, *arguments) == 2


def test_it_refuses_an_inventory_without_admission_or_of_another_cluster(scripted):
    memory = scripted.install("gpu-1").memory

    with memory.writing_nothing():
        memory.declare()
        assert command(scripted) == 2
        memory.declare(node_admission=True, cluster_uid="00000000-0000-0000-0000-000000000000")
        assert command(scripted) == 1


def test_an_earlier_proof_and_its_condition_do_not_excuse_a_taint_that_returns(scripted):
    scripted.install("gpu-1").admit()
    scripted.close("gpu-1")
    scripted.acts["gpu-1"] = [Untested("no room")] * 3

    assert scripted.admit() == {"gpu-1": "Untested"}
    assert scripted.closed == ["gpu-1"]
    assert scripted.record["gpu-1"].proof


@pytest.mark.parametrize("refused", [("patch", "configmaps"), ("patch", "nodes")])
def test_a_node_is_not_called_proved_if_a_write_is_refused(scripted, refused):
    scripted.install("gpu-1").admit()
    scripted.close("gpu-1")
    scripted.restart("gpu-1", "fractiond")
    scripted.memory.edit(kinds.NODE, "gpu-1", {"status": {"nodeInfo": {"bootID": "another"}}})
    scripted.memory.deny(*refused)

    assert scripted.admit() == {"gpu-1": "Untested"}
    assert (scripted.closed, scripted.state("gpu-1").reason) == (["gpu-1"], "Untested")


CHANGES = {
    "reboot": lambda it: it.memory.edit(kinds.NODE, "gpu-1", {"status": {"nodeInfo": {"bootID": "another"}}}),
    "driver restart": lambda it: it.restart("gpu-1", "nvidia-driver"),
    "enforcer restart": lambda it: it.restart("gpu-1", "fractiond"),
    "closed for a restart": lambda it: close_node(it.cluster, "gpu-1", KEY, "Its driver restarts."),
}


@pytest.mark.parametrize("moment", ["during the proof", "after it is recorded"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_proof_does_not_outlast_a_change_of_the_node(scripted, monkeypatch, change, moment):
    scripted.install("gpu-1").acts["gpu-1"] = [None, ESCAPE]
    if moment == "during the proof":
        scripted.acts["gpu-1"][0] = lambda: CHANGES[change](scripted)
    else:
        prove = attempt.NodeProof.prove
        monkeypatch.setattr(
            attempt.NodeProof, "prove", lambda *given: (prove(*given), CHANGES[change](scripted))[0]
        )

    assert scripted.admit() == {"gpu-1": "ProofFailed"}
    assert scripted.closed == ["gpu-1"]
    assert "Proved" not in events(scripted.cluster, "gpu-1")


@pytest.mark.parametrize("was_quarantined", [False, True])
@pytest.mark.parametrize("moment", ["during the proof", "between the condition and the taint"])
def test_a_proof_does_not_undo_a_later_quarantine(scripted, monkeypatch, moment, was_quarantined):
    def quarantine():
        quarantine_node(scripted.cluster, "gpu-1", KEY, "Xid 79")

    scripted.install("gpu-1")
    if was_quarantined:
        quarantine()
    if moment == "during the proof":
        scripted.acts["gpu-1"] = [quarantine]
    else:
        lift = attempt.node_closing.lift_taint
        monkeypatch.setattr(
            attempt.node_closing, "lift_taint", lambda *given: (quarantine(), lift(*given))[1]
        )

    assert command(scripted) == 1
    assert (scripted.closed, scripted.state("gpu-1").reason) == (["gpu-1"], "Quarantined")
    assert scripted.tries == {"gpu-1": 1}


def test_only_a_passing_proof_ends_a_quarantine(scripted):
    quarantine_node(scripted.install().cluster, "gpu-1", KEY, "Xid 79")
    scripted.acts["gpu-1"] = [ESCAPE]

    assert scripted.admit(ends_quarantines=False) == {"gpu-1": "Quarantined"}
    assert scripted.admit() == {"gpu-1": "ProofFailed"}
    assert scripted.state("gpu-1").reason == "Quarantined"
    assert scripted.admit() == {"gpu-1": "Proved"}
    assert scripted.closed == []


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_node_that_vanishes_passes_nothing_on_to_its_namesake(scripted, is_replaced):
    def vanish():
        scripted.memory.remove(kinds.NODE, "gpu-1")
        if is_replaced:
            scripted.memory.add_node(NodeShape("gpu-1", gpus=1, taints=[f"{KEY}:NoSchedule"]))
            scripted.memory.settle()

    scripted.install("gpu-1", "gpu-2").acts["gpu-1"] = [vanish]

    assert scripted.admit() == {"gpu-1": "Gone", "gpu-2": "Proved"}
    assert scripted.closed == ["gpu-1"] * is_replaced
    assert list(scripted.record) == ["gpu-2"]


OBSTACLES = {
    "driver": lambda it: it.set_ready("gpu-1", "nvidia-driver", False),
    "validator": lambda it: it.set_ready("gpu-1", "validator", False),
    "enforcer": lambda it: it.set_ready("gpu-1", "mpsd", False),
    "cordon": lambda it: it.memory.edit(kinds.NODE, "gpu-1", {"spec": {"unschedulable": True}}),
    "no GPU": lambda it: it.memory.edit(
        kinds.NODE, "gpu-1", {"status": {"allocatable": {"nvidia.com/gpu": "0"}}}
    ),
    "upgrade": lambda it: it.memory.edit(
        kinds.NODE, "gpu-1", {"metadata": {"labels": {UPGRADE_STATE_LABEL: UPGRADE_REQUIRED}}}
    ),
    "a weaker mode": lambda it: it.memory.declare(node_admission=True, sharing_mode="NonMemoryEnforced"),
    "a mode with no fractional pool": lambda it: it.memory.declare(
        node_admission=True, sharing_mode="Disabled"
    ),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_no_probe_goes_to_a_node_that_is_not_ready(scripted, obstacle):
    OBSTACLES[obstacle](scripted.install("gpu-1"))

    assert command(scripted, "--timeout=0.1") == 10
    assert scripted.ran == []
    assert events(scripted.cluster, "gpu-1") == [scripted.state("gpu-1").reason] == ["WaitingForStack"]


def test_it_works_with_stale_pins_while_site_yml_holds_its_lease(scripted):
    scripted.install("gpu-1").memory.declare(node_admission=True, driver_version="615.80.01")
    Lock(scripted.cluster, "elsewhere/1").acquire()

    assert scripted.admit() == {"gpu-1": "Proved"}


def test_a_slow_node_holds_one_place_and_no_more_run_than_the_bound(scripted):
    scripted.install(*NAMES).acts["gpu-1"] = [lambda: eventually(lambda: scripted.closed == ["gpu-1"])]
    scripted.acts["gpu-2"] = [lambda: eventually(lambda: scripted.tries["gpu-1"])]

    assert set(scripted.admit(parallel=2).values()) == {"Proved"}
    assert scripted.most_at_once == 2


def test_two_admitters_prove_a_node_once(scripted):
    second_has_looked = threading.Event()
    scripted.install("gpu-1").acts["gpu-1"] = [lambda: second_has_looked.wait(60)]
    first = background.start(scripted.admit)
    eventually(lambda: scripted.ran)

    assert scripted.admit(timeout=0.2) == {"gpu-1": "Proving"}
    # Nor does one that has stale variables take the claim away, with its word that the node is not ready.
    scripted.memory.declare(node_admission=True, sharing_mode="HamiCore")
    assert scripted.admit(timeout=0.2) == {"gpu-1": "WaitingForStack"}
    second_has_looked.set()

    assert first.result() == {"gpu-1": "Proved"}
    assert scripted.tries == {"gpu-1": 1}


@pytest.mark.parametrize(
    ("check", "acts", "skips", "outcome", "reruns"),
    [
        ("memory.pool", [], {}, "Proved", 1),
        ("memory.pool", [None, ESCAPE], {}, "ProofFailed", 1),
        ("memory.pool", [], {"memory.pool": "accepted"}, "Proved", 0),
        ("memory.of-another-version", [], {}, "ProofFailed", 0),
    ],
)
def test_a_standing_failure_of_another_check_must_be_cleared_by_that_check(
    scripted, check, acts, skips, outcome, reruns
):
    store_failure(scripted.install("gpu-1", skip_checks=skips), "gpu-1", check)
    scripted.acts["gpu-1"] = list(acts)

    assert scripted.admit() == {"gpu-1": outcome}
    assert scripted.ran == [("gpu-1", PROOF)] + [("gpu-1", check)] * reruns


@pytest.mark.parametrize(("skips", "code"), [({}, 1), ({"memory.pool": "accepted"}, 0)])
def test_an_open_node_that_has_failed_since_its_admission_is_not_called_proved(scripted, skips, code):
    scripted.install("gpu-1", skip_checks=skips).admit()
    assert command(scripted, "--node=gpu-1") == 0
    store_failure(scripted, "gpu-1", "memory.pool")

    with scripted.memory.writing_nothing():
        assert command(scripted, "--node=gpu-1") == code


def test_a_node_whose_stack_cannot_be_read_says_so(scripted):
    scripted.install("gpu-1").memory.deny("list", "daemonsets.apps")

    assert scripted.admit() == {"gpu-1": "Untested"}
    assert events(scripted.cluster, "gpu-1") == [scripted.state("gpu-1").reason] == ["Untested"]
    assert "daemonsets" in scripted.state("gpu-1").message


def test_a_failure_that_the_suite_records_meanwhile_keeps_the_node_closed(scripted):
    scripted.install("gpu-1").acts["gpu-1"] = [lambda: store_failure(scripted, "gpu-1", PROOF)]

    assert scripted.admit() == {"gpu-1": "ProofFailed"}
    assert list(scripted.record["gpu-1"].failures) == [PROOF]


@pytest.mark.parametrize(
    ("mode", "check"), [("HamiCore", PROOF), ("NonMemoryEnforced", TWO_HALVES), ("Disabled", WHOLE_GPU)]
)
def test_the_pool_and_the_mode_choose_the_proof(scripted, mode, check):
    pools = [{"name": "whole", "kind": "exclusive", "selector": {"name": "gpu-2"}}]
    pools += (
        []
        if mode == "Disabled"
        else [{"name": "shared", "kind": "fractional", "selector": {"name": "gpu-1"}}]
    )
    scripted.install("gpu-1", "gpu-2", sharing_mode=mode, **({} if mode == "Disabled" else {"pools": pools}))

    assert scripted.admit() == {"gpu-1": "Proved", "gpu-2": "Proved"}
    assert sorted(scripted.ran) == [("gpu-1", check), ("gpu-2", WHOLE_GPU)]
    assert list(scripted.record) == ["gpu-1"] * (check == PROOF)


def test_condition_only_leaves_every_taint_to_the_other_controller(scripted):
    node = scripted.install("gpu-1").cluster.get(kinds.NODE, "gpu-2")
    write_condition(scripted.cluster, node, AdmissionReason.WAITING_FOR_STACK, "Its taint is yet to come.")

    assert scripted.admit(condition_only=True) == {"gpu-1": "Proved", "gpu-2": "Proved"}
    assert scripted.admit(condition_only=True) == {}
    assert "nodes" not in {call.resource for call in scripted.memory.writes}


def test_each_kind_of_run_sweeps_only_its_own_dead(scripted):
    cluster = scripted.install().cluster
    for holder in ("suite", "live", "dead"):
        add_probe(scripted, holder, {} if holder == "suite" else {ADMISSION_LABEL: holder})
    for uid in ("live", "dead"):
        Lock(cluster, "elsewhere/1", NAMESPACE, f"admit-{uid}").acquire()
    lapsed = {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}
    scripted.memory.edit(kinds.LEASE, "admit-dead", lapsed, NAMESPACE)

    def probes():
        return sorted(pod["metadata"]["name"] for pod in cluster.list(kinds.POD, NAMESPACE))

    scripted.admit()
    assert probes() == ["live", "suite"]
    assert cluster.get(kinds.LEASE, "admit-dead", NAMESPACE) is None

    temporary = {"metadata": {"labels": {"aliquot.dev/temporary": "true"}}}
    scripted.memory.edit(kinds.NAMESPACE, NAMESPACE, temporary)
    suite = Workspace(cluster, scripted.memory.spec(), Timeouts(), None)
    suite.sweep()
    suite.close()
    assert probes() == ["live"]


def test_the_pause_before_a_retry_doubles_up_to_half_an_hour():
    pauses = [retry_seconds(AdmissionReason.PROOF_FAILED, times) for times in (1, 2, 3, 6, 10_000)]

    assert pauses == [60, 120, 240, 1800, 1800]
