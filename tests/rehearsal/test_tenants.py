"""A tenant has come back if its workload has as many running and Ready pods as it had, or has finished."""

import pytest

from aliquot.kube import kinds
from aliquot.rehearsal import tenants
from aliquot.rehearsal.tenants import TenantCensus
from tests.naming import names

PENDING = {"status": {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False"}]}}
UNREADY = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}


def add_pod(memory, name, kind=None, owner="w", changes=None, fraction="0.5"):
    memory.add_tenant(name, fraction=fraction)
    if kind:
        reference = {
            "apiVersion": kind.api_version,
            "kind": kind.kind,
            "name": owner,
            "uid": owner,
            "controller": True,
        }
        metadata = {"ownerReferences": [reference], "labels": {"pod-template-hash": owner.partition("-")[2]}}
        edit(memory, name, {"metadata": metadata})
    edit(memory, name, changes or {})


def edit(memory, name, changes, kind=kinds.POD):
    memory.edit(kind, name, changes, "default")


def add_owner(memory, kind, **spec):
    metadata = {"name": "w", "namespace": "default"}
    memory.add({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec})


def lost(census):
    return {each.tenant: each.seen for each in census.await_return("return", 0)}


@pytest.mark.parametrize("fraction", ["0.5", None], ids=["fraction", "whole GPU"])
@pytest.mark.parametrize("state", [PENDING, UNREADY], ids=["pending", "not ready"])
def test_a_deployment_is_back_once_a_pod_of_any_revision_is_ready_in_each_place(memory, state, fraction):
    add_owner(memory, kinds.DEPLOYMENT, replicas=2)
    for name in "ab":
        add_pod(memory, name, kinds.REPLICA_SET, "w-1", fraction=fraction)
    census = TenantCensus(memory.cluster, memory.spec())

    memory.remove(kinds.POD, "a", "default")
    assert list(lost(census)) == ["Deployment default/w"]
    add_pod(memory, "stranded", kinds.REPLICA_SET, "w-1", state, fraction)
    assert names(lost(census)["Deployment default/w"], 1, 2, "stranded")
    add_pod(memory, "c", kinds.REPLICA_SET, "w-2", fraction=fraction)
    assert lost(census) == {}

    memory.remove(kinds.POD, "c", "default")
    edit(memory, "w", {"spec": {"replicas": 1}}, kinds.DEPLOYMENT)
    assert lost(census) == {}


@pytest.mark.parametrize(
    ("condition", "is_lost"), [("Complete", False), ("Failed", True), ("Suspended", True)]
)
def test_a_job_without_pods_is_lost_unless_it_has_finished(memory, condition, is_lost):
    add_owner(memory, kinds.JOB)
    add_pod(memory, "a", kinds.JOB)
    census = TenantCensus(memory.cluster, memory.spec())
    memory.remove(kinds.POD, "a", "default")
    edit(memory, "w", {"status": {"conditions": [{"type": condition, "status": "True"}]}}, kinds.JOB)
    assert bool(lost(census)) == is_lost

    memory.remove(kinds.JOB, "w", "default")
    assert bool(lost(census)) == is_lost


def test_every_lost_tenant_is_named_and_none_that_did_not_run_before(memory):
    gone = [f"gone-{number:02}" for number in range(12)]
    for name in (*gone, "failed", "done"):
        add_pod(memory, name)
    add_pod(memory, "ray", kinds.Kind("ray.io/v1", "RayCluster", "rayclusters", True))
    add_pod(memory, "waited", changes=PENDING)
    add_pod(memory, "unready", changes=UNREADY)
    census = TenantCensus(memory.cluster, memory.spec())
    for name in (*gone, "ray"):
        memory.remove(kinds.POD, name, "default")
    edit(memory, "failed", {"status": {"phase": "Failed"}})
    edit(memory, "done", {"status": {"phase": "Succeeded"}})

    assert lost(census).keys() == {
        "RayCluster default/w",
        *(f"Pod default/{name}" for name in (*gone, "failed")),
    }


def test_it_waits_for_a_replacement_but_not_for_a_bare_pod(memory, monkeypatch):
    add_owner(memory, kinds.STATEFUL_SET, replicas=1)
    add_pod(memory, "w-0", kinds.STATEFUL_SET)
    add_pod(memory, "bare")
    census = TenantCensus(memory.cluster, memory.spec())
    for name in ("w-0", "bare"):
        memory.remove(kinds.POD, name, "default")
    monkeypatch.setattr(tenants.time, "sleep", lambda _: add_pod(memory, "w-0", kinds.STATEFUL_SET))

    assert [each.tenant for each in census.await_return("return", 3600)] == ["Pod default/bare"]
