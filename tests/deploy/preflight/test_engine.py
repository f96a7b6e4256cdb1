"""Preflight as a whole. `Deployer.preflight` also proves that it writes nothing, whether it passes or refuses."""

import pytest

from aliquot.errors import RefusedError
from aliquot.model.finding import Level
from tests.deploy.preflight.nodes import HOST_DRIVER_595, POOLS
from tests.deploy.support import node
from tests.naming import names


def test_an_empty_cluster_passes_with_a_note_that_its_nodes_are_not_known_yet(bare):
    assert [(each.id, each.level) for each in bare.findings(with_charts=True)] == [("pool-nodes", Level.NOTE)]


def test_the_playbook_reports_every_blocker_at_once_by_pool_with_its_fix(bare):
    bare.declare(pools=POOLS, kai_scheduler_version="v0.18.99")
    bare.add(
        node(
            "old", labels={"pool": "shared", **HOST_DRIVER_595}, containerRuntimeVersion="containerd://1.7.27"
        ),
        node("tainted", labels={"pool": "whole"}, taints=[{"key": "team", "effect": "NoSchedule"}]),
    )

    cluster, _, pools = bare.refused().partition("Pool shared:")

    shared, _, whole = pools.partition("Pool whole:")
    assert names(cluster, "5 blockers")
    assert names(cluster, "[charts]", "KAI Scheduler", "v0.18.99")
    assert names(shared, "[host-driver] old:", "NvFractions", "615", "595.91.07", "Fix: Upgrade")
    assert "[containerd-version] old:" in shared
    assert "[runtime-nri] old:" in shared
    assert names(whole, "[node-taints] tainted:", "team:NoSchedule")


def test_bad_input_stops_the_playbook_with_every_error(bare):
    bare.declare(sharing_mode="nvfraction", queue=[])
    text = bare.refused()
    assert names(text, "aliquot_sharing_mode", "NvFractions?")
    assert names(text, "aliquot_queue", "aliquot_queues?")


def test_a_wrong_context_is_refused_and_the_current_one_is_not_used(bare):
    bare.declare(context="labs")
    assert names(bare.refused(), "aliquot_context", "labs", "lab?")
    assert bare.calls == []


def test_a_wrong_cluster_is_refused_before_anything_else_is_read(bare):
    bare.declare(cluster_uid="another-cluster")
    with pytest.raises(RefusedError, match="aliquot_cluster_uid"):
        bare.deploy()
    assert {call.name for call in bare.calls} <= {"kube-system", "aliquot-run"}
    assert bare.writes == []


def test_a_run_under_another_name_is_refused(site):
    site.install().declare("production")
    with site.writing_nothing(), pytest.raises(RefusedError) as refusal:
        site.deploy()
    assert names(str(refusal.value), "lab", "production")


def test_a_waiver_passes_over_its_rule_and_is_shown(bare):
    bare.declare(waive={"host-driver": "replaced on Friday"})
    bare.add(node("n", labels=HOST_DRIVER_595))
    assert "waived [host-driver]: replaced on Friday" in bare.preflight(with_charts=False)[1].plan
