"""`aliquot nodes quarantine` closes nodes, and writes nothing else."""

import json

import pytest

from aliquot.cli import main
from aliquot.cluster import node_closing
from aliquot.cluster.node_admission import AdmissionReason, admission_of
from aliquot.kube import kinds

KEY = "aliquot.dev/unproved"


def quarantine(memory, *arguments):
    return main(["nodes", "quarantine", "-i", str(memory.inventory), "--cluster", "lab", *arguments])


def test_it_adds_the_taint_beside_others_and_evicts_nobody(memory, capsys):
    memory.install(node_admission=True).add_tenant("trainer")
    other = {"key": "team", "value": "ml", "effect": "NoSchedule"}
    memory.edit(kinds.NODE, "gpu-1", {"spec": {"taints": [other]}})

    for _ in range(2):
        capsys.readouterr()
        assert quarantine(memory, "gpu-1", "--reason", "Xid 79 {{ x }}", "--json") == 0

    node = memory.cluster.get(kinds.NODE, "gpu-1")
    assert node["spec"]["taints"] == [other, {"key": KEY, "effect": "NoSchedule"}]
    assert admission_of(node, KEY).reason is AdmissionReason.QUARANTINED
    assert "Xid 79 {{ x }}" in admission_of(node, KEY).message
    assert any(each["type"] == "Ready" for each in node["status"]["conditions"])
    assert json.loads(capsys.readouterr().out)["nodes"][0]["gpu_pods"] == ["default/trainer"]
    assert {call.resource for call in memory.writes} == {"nodes", "nodes/status", "events"}
    assert {each["reason"] for each in memory.cluster.list(kinds.EVENT, "default")} == {"Quarantined"}


@pytest.mark.parametrize("name", ["gpu-9", "cpu-1", "", "..", "a/b"])
def test_one_wrong_name_closes_nothing(memory, name):
    memory.install(node_admission=True)

    with memory.writing_nothing():
        assert quarantine(memory, "gpu-1", name) == 2


def test_it_refuses_where_the_stack_would_not_tolerate_the_taint(memory):
    memory.install()

    with memory.writing_nothing():
        assert quarantine(memory, "gpu-1") == 2


def test_closing_for_a_restart_keeps_a_quarantine(memory):
    before = node_closing.quarantine_node(memory.cluster, "gpu-1", KEY, "odd. Last try: none")

    after = node_closing.close_node(memory.cluster, "gpu-1", KEY, "Its driver restarts.")

    assert node_closing.quarantine_of(after) == admission_of(before, KEY).message
