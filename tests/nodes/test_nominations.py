"""During a proof on a new node of Karpenter's, one pod that waits for its GPUs is nominated for it."""

import threading

import pytest

from aliquot.errors import ClusterError
from aliquot.kube import kinds
from aliquot.nodes import admitter, nominations
from aliquot.nodes.nominations import POD_CONDITION
from aliquot.suite.outcomes import CapNotHolding
from aliquot.upstream.karpenter import INITIALIZED_LABEL, POOL_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.admission import TAINT
from tests.lab.driver import eventually

REFUSED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


def wait(scripted, name, gpus=1, status=None, **spec):
    container = {"name": "work", "image": "trainer", "resources": {"requests": {"nvidia.com/gpu": str(gpus)}}}
    pod = {"metadata": {"name": name, "namespace": "default"}, "spec": {"containers": [container], **spec}}
    pod["status"] = {"phase": "Pending", "conditions": [REFUSED]} | (status or {})
    scripted.memory.add({"apiVersion": "v1", "kind": "Pod", **pod})


def launched(scripted, *names, **labels):
    scripted.install(*names)
    for name in names:
        scripted.memory.edit(kinds.NODE, name, {"metadata": {"labels": {POOL_LABEL: "gpu", **labels}}})


def nominated(scripted):
    found = scripted.cluster.list(kinds.POD, "default")
    return {objects.name(pod): node for pod in found if (node := dig(pod, "status.nominatedNodeName"))}


def seen_during_proof(scripted, then=None):
    seen = []

    def look():
        seen.append(nominated(scripted))
        if then:
            raise then

    scripted.acts["gpu-1"] = [look]
    scripted.admit()
    return seen[0]


@pytest.mark.parametrize("ending", [None, CapNotHolding("it got too much")], ids=["passes", "fails"])
def test_one_pod_that_only_the_taint_keeps_off_is_nominated_until_the_proof_ends(scripted, ending):
    launched(scripted, "gpu-1")
    wait(scripted, "a-cpu-pod", gpus=0)
    wait(scripted, "a-larger-pod", gpus=2)
    wait(scripted, "a-pod-of-another-pool", nodeSelector={"name": "gpu-2"})
    wait(scripted, "a-pod-that-tolerates", tolerations=[TAINT | {"operator": "Exists"}])
    wait(scripted, "a-pod-with-no-answer", status={"conditions": []})
    wait(scripted, "a-preemptor", status={"nominatedNodeName": "gpu-3"})
    wait(scripted, "first")
    wait(scripted, "second")
    before = scripted.cluster.get(kinds.POD, "first", "default")["status"]

    assert seen_during_proof(scripted, ending) == {"a-preemptor": "gpu-3", "first": "gpu-1"}
    assert scripted.cluster.get(kinds.POD, "first", "default")["status"] == before


def test_no_pod_is_nominated_for_a_node_that_karpenter_does_not_count_on(scripted):
    launched(scripted, "gpu-1", **{INITIALIZED_LABEL: "true"})
    wait(scripted, "tenant")

    assert seen_during_proof(scripted) == {}


def test_nodes_that_are_proved_side_by_side_get_a_pod_each(scripted):
    launched(scripted, "gpu-1", "gpu-2")
    wait(scripted, "first")
    wait(scripted, "second")
    seen = []

    def await_both():
        eventually(lambda: seen or (len(nominated(scripted)) == 2 and seen.append(nominated(scripted))))

    scripted.acts.update({"gpu-1": [await_both], "gpu-2": [await_both]})

    assert set(scripted.admit().values()) == {"Proved"}
    assert (sorted(seen[0].values()), nominated(scripted)) == (["gpu-1", "gpu-2"], {})


@pytest.mark.parametrize("node", ["gpu-1", "gpu-2", "gone"], ids=["closed", "open", "gone"])
def test_what_a_killed_try_has_left_is_withdrawn_whatever_became_of_its_node(scripted, node):
    launched(scripted, "gpu-1")
    mark = {"type": POD_CONDITION, "status": "True", "message": node}
    wait(scripted, "left", status={"nominatedNodeName": node, "conditions": [REFUSED, mark]})
    wait(
        scripted,
        "since-a-preemptor",
        status={"nominatedNodeName": "gpu-3", "conditions": [REFUSED, mark | {"message": "gone"}]},
    )

    scripted.admit()

    assert nominated(scripted) == {"since-a-preemptor": "gpu-3"}
    assert not any(
        objects.condition(pod, POD_CONDITION) for pod in scripted.cluster.list(kinds.POD, "default")
    )


def test_without_the_right_to_nominate_the_node_is_proved_all_the_same(scripted, caplog):
    launched(scripted, "gpu-1")
    wait(scripted, "tenant")
    scripted.memory.deny("patch", "pods/status")

    assert (seen_during_proof(scripted), scripted.closed) == ({}, [])
    assert "Karpenter" in caplog.text


def test_a_single_run_withdraws_at_its_end_what_its_try_could_not(scripted, monkeypatch):
    launched(scripted, "gpu-1")
    wait(scripted, "tenant")
    withdraw, errors = nominations._withdraw, [ClusterError("the connection was reset")]

    def fail_once(*arguments):
        if errors:
            raise errors.pop()
        withdraw(*arguments)

    monkeypatch.setattr(nominations, "_withdraw", fail_once)
    monkeypatch.setattr(admitter.Admitter, "sweep", lambda _: None)  # The first sweep has run long before.

    assert seen_during_proof(scripted) == {"tenant": "gpu-1"}
    assert (errors, nominated(scripted)) == ([], {})


def test_a_stopped_admitter_withdraws_the_nomination_of_a_try_that_hangs(scripted, monkeypatch):
    launched(scripted, "gpu-1")
    wait(scripted, "tenant")
    monkeypatch.setattr(admitter, "STOP_SECONDS", 0)
    may_end = threading.Event()
    scripted.acts["gpu-1"] = [lambda: may_end.wait(60)]
    watch, _ = scripted.watch()
    eventually(lambda: watch.make_pass() or scripted.ran)
    (closed,) = watch.admitter.running
    assert nominated(scripted) == {"tenant": "gpu-1"}

    watch.close()
    left = nominated(scripted)
    may_end.set()
    closed.running[1].result()

    assert left == {}
