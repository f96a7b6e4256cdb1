"""Admission goes by the cluster's record too, since its variables may be behind the cluster or ahead of it."""

import pytest

from aliquot.ansible_support.node_prover import prove_node
from aliquot.cluster.node_admission import AUTOSCALER_TAINT
from aliquot.cluster.record import NAME, read_record
from aliquot.deploy.apply import operator_change
from aliquot.deploy.apply.run import DeployRun
from aliquot.deploy.lock import Lock
from aliquot.kube import kinds
from aliquot.model.spec import SYSTEM_NAMESPACE
from aliquot.nodes.proving import PROOF, WHOLE_GPU
from aliquot.suite.outcomes import CapNotHolding
from tests.deploy.in_process import play
from tests.nodes.test_watch import samples, some_passes

ON = {"node_admission": True}


def pools(kind, **more):
    return [{"name": "first", "kind": kind, "selector": {"name": "gpu-1"}, **more}]


def run_on(memory):
    return DeployRun(memory.spec(), memory.cluster, Lock(memory.cluster, "test"), False, print)


def deploy(memory, roles=None):
    with memory.reconciling():
        play(run_on(memory), "site", roles)


@pytest.mark.parametrize("stale", [pools("exclusive"), pools("time_sliced", replicas=2)])
def test_an_admitter_with_stale_pools_proves_the_cap_of_a_node_that_takes_fractions(scripted, stale):
    scripted.install("gpu-1", pools=pools("fractional")).memory.declare(**ON, pools=stale)
    scripted.acts["gpu-1"] = [CapNotHolding("it got too much")]

    assert scripted.admit() == {"gpu-1": "ProofFailed"}
    assert scripted.admit() == {"gpu-1": "Proved"}
    assert scripted.ran == [("gpu-1", PROOF)] * 2
    assert scripted.record["gpu-1"].proof


def test_a_sliced_node_stays_closed_once_the_cluster_has_declared_its_pool_fractional(scripted):
    sliced = pools("time_sliced", replicas=2)
    memory = scripted.install("gpu-1", pools=sliced).memory
    memory.declare(**ON, pools=pools("fractional"))
    run_on(memory).claim()
    memory.declare(**ON, pools=sliced)

    assert (scripted.admit(timeout=0), scripted.ran) == ({"gpu-1": "WaitingForStack"}, [])


def test_a_whole_gpu_proof_is_void_if_the_pool_becomes_fractional_meanwhile(scripted):
    memory = scripted.install("gpu-1", pools=pools("exclusive")).memory

    def move():
        memory.declare(**ON, pools=pools("fractional"))
        deploy(memory)

    scripted.acts["gpu-1"] = [move]

    assert scripted.admit() == {"gpu-1": "Proved"}
    assert scripted.ran == [("gpu-1", WHOLE_GPU), ("gpu-1", PROOF)]


@pytest.mark.parametrize("had_admission", [True, False])
@pytest.mark.parametrize(
    "move", [{"sharing_mode": "Disabled"}, {"pools": pools("exclusive")}], ids=["disabled", "exclusive"]
)
def test_a_driver_restart_proves_the_cap_until_the_move_away_from_fractions_is_made(
    scripted, move, had_admission
):
    memory, allow = scripted.memory, {"driver_restart": "615.80.01", "mode_change": "Disabled"}
    memory.install(sharing_mode="HamiCore", node_admission=had_admission)
    memory.declare(**{"sharing_mode": "HamiCore"} | ON | move, driver_version="615.80.01", allow=allow)
    run = run_on(memory)
    outline = run.claim().outline
    scripted.close("gpu-1")

    admission = operator_change.OperatorChange(run, outline, prove_node)._rollout().admission

    assert admission.prover(admission.context, "gpu-1", 30).reason == "Proved"
    assert scripted.ran == [("gpu-1", PROOF)]


@pytest.mark.parametrize("policy", ["off", "warn"])
def test_the_former_pools_count_until_the_role_gpu_pools_has_run(scripted, policy):
    memory = scripted.install("gpu-1", pools=pools("fractional"), pool_policy=policy).memory
    memory.declare(**ON, pools=pools("exclusive"), pool_policy=policy)

    for roles, check in (["gpu_operator"], PROOF), (["gpu_pools"], WHOLE_GPU):
        deploy(memory, roles)
        scripted.close("gpu-1")
        assert (scripted.admit(), scripted.ran[-1]) == ({"gpu-1": "Proved"}, ("gpu-1", check))

    assert not memory.plan().has_work


def test_a_run_that_stops_before_kai_is_disabled_leaves_the_former_pools_on_record(scripted):
    memory = scripted.install().memory
    memory.declare(**ON, sharing_mode="Disabled")

    deploy(memory, ["gpu_pools"])

    layouts = read_record(memory.cluster).admission.layouts
    assert [pool.kind for (pool,) in layouts] == ["fractional", "exclusive"]
    assert memory.plan().record.admission.layouts == layouts


def test_with_admission_off_the_record_has_nothing_that_the_last_release_would_refuse(scripted):
    memory = scripted.install().memory
    with_admission = memory.cluster.get(kinds.CONFIG_MAP, NAME, SYSTEM_NAMESPACE)["data"]
    assert "admission" not in with_admission["record.json"]

    memory.install()

    assert read_record(memory.cluster).admission is None


@pytest.mark.parametrize(
    ("own", "has_record", "outdated"),
    [
        ({}, True, []),
        ({"node_admission_taint": "example.com/typo"}, True, ["aliquot_node_admission_taint"]),
        ({"node_admission_taint": AUTOSCALER_TAINT}, False, ["aliquot_node_admission_taint"]),
        ({"pools": pools("fractional")}, True, ["aliquot_pools"]),
    ],
)
def test_a_watch_exports_each_variable_that_the_cluster_contradicts(scripted, own, has_record, outdated):
    memory = scripted.install(*["gpu-1"] * (not has_record)).memory
    if not has_record:
        memory.remove(kinds.CONFIG_MAP, NAME, SYSTEM_NAMESPACE)
    memory.declare(**ON, **own)
    watch, metrics = scripted.watch()

    some_passes(watch)
    watch.close()

    assert [each.labels["variable"] for each in samples(metrics, "outdated_variable")] == outdated
