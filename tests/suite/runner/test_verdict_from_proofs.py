"""The verdict follows from the record of proofs. The probes are scripted, and the coverage checks are the real ones."""

import json
import shutil

import pytest
import yaml

from aliquot.cluster.proofs.store import read_proofs, shard_of
from aliquot.kube import kinds
from aliquot.model.spec import SYSTEM_NAMESPACE
from aliquot.upstream.exporters import FRACTIONING_EXPORTER
from aliquot_lab.shapes import NodeShape
from tests.naming import names
from tests.reports.support import validate
from tests.suite.support import ROOT, Run

PROOF, POOL = "memory.past-share", "memory.pool"
FAILED_NODES, FRACTIONS = "coverage.failed-nodes", "coverage.fractions"
UNCAPPED_PODS = "coverage.uncapped-pods"
CHECKS = """
import json, pathlib
from aliquot.deploy.lock import Lock
from aliquot.kube import kinds
from aliquot.suite import CheckScope, Failed, Profile, Untested, check
from aliquot.suite.outcomes import CapNotHolding, NoFreeGpu
from aliquot.upstream.node_labels import DRIVER_LABEL

SCRIPT = json.loads(pathlib.Path(__file__).with_name("script.json").read_text())

def act(node, result, ending):
    if ending == "full":
        raise NoFreeGpu("every GPU is in use")
    if ending == "upgrade":
        lock = Lock(node.api, "elsewhere/1")
        lock.acquire(), lock.release()
    if ending == "escapes, and tidying up fails":
        try:
            raise CapNotHolding("it got too much")
        finally:
            raise Untested("the probe has gone")
    if ending == "holds, and gpu-2 changes":
        node.api.patch(kinds.NODE, "gpu-2", {"metadata": {"labels": {DRIVER_LABEL: "999.1"}}})
    if ending == "holds, and gpu-2 is cordoned":
        node.api.patch(kinds.NODE, "gpu-2", {"spec": {"unschedulable": True}})
    if not ending.startswith("holds"):
        raise (Failed if ending == "too low" else CapNotHolding)(f"{node.name}: {ending}")
    result.record(probe_started=SCRIPT["clock"])
    result.passed("it holds")

@check("audit.inside", "A claim.", scope=CheckScope.CLUSTER, profile=Profile.READ_ONLY)
def test_inside(cluster, result):
    seen = [pod for pod in cluster.snapshot.running if pod["metadata"]["name"] in SCRIPT["seen"]]
    result.record(seen_capped=[pod["metadata"]["uid"] for pod in seen])
    result.passed("it looked")

@check("audit.memory-use", "A claim.", scope=CheckScope.CLUSTER, profile=Profile.READ_ONLY)
def test_use(cluster, result):
    result.record(seen_uncapped={f"default/{name}": 27040 for name in SCRIPT["over"]})
    if "during an upgrade" in SCRIPT["over"]:
        lock = Lock(cluster.api, "elsewhere/1")
        lock.acquire(), lock.release()
    result.expect_none(SCRIPT["over"])
    result.passed("it measured")

@check("memory.pool", "A claim.", scope=CheckScope.EVERY_NODE)
def test_pool(node, result):
    act(node, result, SCRIPT["pool"].get(node.name, SCRIPT["proof"].get(node.name, "full")))

@check("memory.past-share", "A claim.", scope=CheckScope.EVERY_NODE, profile=Profile.SMOKE, proves_enforcement=True)
def test_proof(node, result):
    cluster = node.cluster_under_test
    result.record(avoided=[pod["metadata"]["name"] for pod in cluster.tenants() if cluster.is_found_uncapped(pod)])
    act(node, result, SCRIPT["proof"].get(node.name, "full"))
"""
BOTH_HOLD = {"gpu-1": "holds", "gpu-2": "holds"}
FIRST_HOLDS = {"gpu-1": "holds"}


def at(hour):
    """Return a time on the nodes' clock, which is years behind the suite's."""
    return f"2020-01-01T{hour:02}:00:00Z"


class Nights:
    """Runs the suite again and again on one in-memory cluster, which has the nodes gpu-1 and gpu-2."""

    def __init__(self, memory, folder):
        self.memory, self._checks = memory, folder / "checks"
        memory.install().add_node(NodeShape("gpu-2", gpus=2))
        memory.settle()
        self._checks.mkdir()
        (self._checks / "test_own.py").write_text(CHECKS)
        for name in ("conftest.py", "pytest.ini", "coverage/test_proofs.py"):
            shutil.copy(ROOT / "conformance" / name, self._checks)

    def run(self, proof, *arguments, hour=1, pool=None, seen=(), over=(), **variables):
        """Run the suite. `proof` and `pool` say how each check ends on a node. Any other node is full."""
        script = {"proof": proof, "pool": pool or {}, "seen": seen, "over": over, "clock": at(hour)}
        (self._checks / "script.json").write_text(json.dumps(script))
        inventory = yaml.safe_load(self.memory.inventory.read_text())
        inventory["gpu_clusters"]["hosts"]["lab"] |= variables
        (changed := self.memory.inventory.with_name("changed.yml")).write_text(yaml.safe_dump(inventory))
        profile = "--profile=full" if pool is not None else "--profile=smoke"
        result = Run(
            changed, self._checks.with_name("report"), profile, *arguments, checks=self._checks
        ).result()
        validate("report", result.report)
        return result

    def tenant(self, name, node="gpu-2", *, hour=0):
        """Add a running fraction, or restart its container, at an hour of the node's clock."""
        if not self.memory.cluster.get(kinds.POD, name, "default"):
            self.memory.add_tenant(name, fraction="0.25", node=node)
        status = {"name": "work", "ready": True, "state": {"running": {"startedAt": at(hour)}}}
        self.memory.edit(kinds.POD, name, {"status": {"containerStatuses": [status]}}, "default")


@pytest.fixture
def nights(memory, tmp_path):
    return Nights(memory, tmp_path)


def states(result):
    return {name: node["state"] for name, node in result.report["coverage"]["nodes"].items()}


def uncovered(result):
    return {each["pod"]: each["cause"] for each in result.report["coverage"]["uncovered"]}


def test_a_node_that_was_never_proved_counts_only_once_a_fraction_runs_on_it(nights):
    nights.tenant("a", "gpu-1")
    empty = nights.run(FIRST_HOLDS)
    nights.tenant("b")
    busy = nights.run(FIRST_HOLDS)
    lenient = nights.run(FIRST_HOLDS, aliquot_required_coverage=50)

    assert (empty.status, states(empty)) == (0, {"gpu-1": "proved", "gpu-2": "never"})
    assert (busy.status, busy.having("untested"), uncovered(busy)) == (
        10,
        {FRACTIONS},
        {"default/b": "never"},
    )
    assert (
        "1 of 2 running fractions are on proved nodes"
        in busy.output.split("lab: INCOMPLETE")[1].splitlines()[0]
    )
    assert (lenient.status, lenient.report["coverage"]["percent"]) == (0, 50)


def test_a_failure_stands_and_the_repair_does_not_vouch_for_who_started_before_it(nights):
    nights.tenant("early")
    assert nights.run(BOTH_HOLD, hour=1).status == 0
    assert nights.run(FIRST_HOLDS | {"gpu-2": "escapes"}, hour=2).status == 1
    for name in ("restarted", "looked-into"):
        nights.tenant(name, hour=3)

    full = nights.run(FIRST_HOLDS, hour=4)
    assert (full.status, full.having("failed"), states(full)["gpu-2"]) == (1, {FAILED_NODES}, "failed")

    mended = nights.run(BOTH_HOLD, hour=5)
    assert (mended.status, states(mended)["gpu-2"]) == (10, "proved")
    assert uncovered(mended) == dict.fromkeys(
        ["default/looked-into", "default/restarted"], "started_before_repair"
    )

    nights.tenant("restarted", hour=6)
    assert nights.run(BOTH_HOLD, hour=7, seen=["looked-into"]).status == 0
    assert nights.run(BOTH_HOLD, hour=8).report["coverage"]["covered"] == 3


def test_stored_proofs_stand_in_on_a_full_cluster_until_a_node_reboots(nights):
    nights.tenant("a")
    assert nights.run({}).having("untested") == {PROOF, FRACTIONS}
    nights.run(BOTH_HOLD)

    full = nights.run({})
    assert (full.status, full[PROOF]["outcome"], full.report["scope"]["enforcement_proved"]) == (
        0,
        "not_applicable",
        False,
    )
    assert nights.run({}, "--skip=coverage.fractions").having("untested") == {PROOF}

    nights.memory.edit(kinds.NODE, "gpu-2", {"status": {"nodeInfo": {"bootID": "another"}}})
    rebooted = nights.run({})
    assert (rebooted.status, uncovered(rebooted)) == (10, {"default/a": "stale"})


def test_a_proof_is_of_the_node_as_it_was_at_its_own_turn(nights):
    nights.tenant("a")
    tonight = nights.run(BOTH_HOLD | {"gpu-1": "holds, and gpu-2 changes"}, "--parallel=1")
    assert (tonight.status, nights.run({}).status) == (0, 0)


def test_a_node_that_is_cordoned_before_its_turn_is_passed_over_with_only_the_charts_rights(nights):
    nights.memory.deny("get", "nodes")
    result = nights.run(BOTH_HOLD | {"gpu-1": "holds, and gpu-2 is cordoned"}, "--parallel=1")
    assert (result.status, states(result)) == (0, {"gpu-1": "proved", "gpu-2": "never"})


def test_a_pod_that_outlasts_its_deleted_node_is_not_counted(nights):
    nights.tenant("a")
    nights.memory.cluster.delete(kinds.NODE, "gpu-2")

    result = nights.run(FIRST_HOLDS)

    assert nights.memory.cluster.get(kinds.POD, "a", "default")["status"]["phase"] == "Running"
    assert (result.status, states(result)) == (0, {"gpu-1": "proved"})


def test_read_only_and_narrowed_runs_are_judged_on_what_they_cover(nights):
    nights.tenant("a")
    with nights.memory.writing_nothing():
        read_only = nights.run({}, "--profile=read-only")
    assert (read_only.status, read_only.report["coverage"]["judged"]) == (0, False)
    assert uncovered(read_only) == {"default/a": "never"}

    nights.run({"gpu-2": "too low"})
    assert nights.run({}, "--profile=read-only").having("failed") == {FAILED_NODES}
    one_node = nights.run(FIRST_HOLDS, "--node=gpu-1")
    assert (one_node.status, states(one_node)) == (0, {"gpu-1": "proved"})
    one_check = nights.run(FIRST_HOLDS, f"--check={PROOF}")
    assert (one_check.status, states(one_check)["gpu-2"]) == (0, "failed")


def test_a_new_node_inherits_nothing_from_one_of_its_name(nights):
    nights.run(FIRST_HOLDS | {"gpu-2": "escapes"})
    nights.memory.remove(kinds.NODE, "gpu-2")
    nights.memory.add_node(NodeShape("gpu-2", gpus=2))
    nights.memory.settle()

    replaced = nights.run(FIRST_HOLDS)

    assert (replaced.status, states(replaced)["gpu-2"]) == (0, "never")
    assert [each.name for each in read_proofs(nights.memory.cluster).entries.values()] == ["gpu-1"]


def test_an_escape_in_another_check_stands_until_that_check_passes_or_is_skipped(nights):
    nights.run(BOTH_HOLD, pool={"gpu-2": "escapes"})

    proved_again = nights.run(BOTH_HOLD)
    assert proved_again[FAILED_NODES]["evidence"]["failed_nodes"] == {"gpu-2": [POOL]}
    assert nights.run(BOTH_HOLD, f"--skip={POOL}").status == 0
    assert nights.run(BOTH_HOLD, pool={}).status == 0


def test_skipping_the_proof_or_the_coverage_hides_nothing(nights):
    nights.tenant("a")
    nights.run({"gpu-2": "escapes"})

    assert nights.run(BOTH_HOLD, f"--skip={PROOF}").having("failed") == {FAILED_NODES}
    unjudged = nights.run(FIRST_HOLDS, "--skip=coverage.*")
    assert (unjudged.status, unjudged.report["coverage"]["judged"]) == (0, False)
    headline = unjudged.output.split("lab: CONFORMANT")[1].splitlines()[0]
    assert all(each in headline for each in ("0 of 1", "coverage.*", "gpu-2"))


def test_an_escape_counts_even_if_its_check_then_ends_untested(nights):
    result = nights.run({"gpu-1": "escapes, and tidying up fails"})

    assert (result.status, result[PROOF]["outcome"], states(result)["gpu-1"]) == (1, "untested", "failed")


def test_a_failure_in_mid_upgrade_is_not_stored(nights):
    assert nights.run({"gpu-1": "upgrade"}).status == 10
    assert read_proofs(nights.memory.cluster).entries == {}


def test_without_the_right_to_store_the_results_count_tonight_and_the_run_says_so(nights):
    nights.tenant("a")
    nights.memory.deny("patch", "configmaps", SYSTEM_NAMESPACE)

    result = nights.run(BOTH_HOLD)

    assert (result.status, result[FRACTIONS]["outcome"]) == (10, "passed")
    (problem,) = result.report["problem_findings"]
    assert "gpu-conformance" in problem["next_step"]


def test_a_record_that_cannot_be_read_is_never_taken_for_an_empty_one(nights):
    nights.run({"gpu-2": "escapes"})
    nights.memory.edit(
        kinds.CONFIG_MAP, shard_of("gpu-2"), {"data": {"format_version": "2"}}, SYSTEM_NAMESPACE
    )

    result = nights.run(FIRST_HOLDS)

    assert (result.status, result.having("untested")) == (10, {FAILED_NODES, UNCAPPED_PODS, FRACTIONS})
    assert result.report["coverage"]["record_complete"] is False


def sightings(nights):
    return [
        each for entry in read_proofs(nights.memory.cluster).entries.values() for each in entry.seen_uncapped
    ]


def avoided(result):
    """Return the tenants off whose cards the proof would keep its probes."""
    return result[PROOF]["nodes"]["gpu-2"]["evidence"]["avoided"]


def test_a_container_that_was_over_its_limit_fails_every_run_until_it_restarts(nights):
    nights.tenant("greedy"), nights.tenant("modest")
    assert nights.run(BOTH_HOLD, over=["greedy"]).status == 1
    (seen,) = sightings(nights)

    quiet = nights.run(BOTH_HOLD, seen=["greedy"])
    assert (quiet.status, quiet.having("failed"), avoided(quiet)) == (1, {UNCAPPED_PODS}, ["greedy"])
    assert quiet.report["coverage"]["uncapped_pods"] == ["default/greedy"]
    assert names(
        quiet[UNCAPPED_PODS]["message"], "default/greedy", "gpu-2", "27,040", f"{seen.at:%Y-%m-%d %H:%M}"
    )
    assert nights.run({}, "--profile=read-only").having("failed") == {UNCAPPED_PODS}
    assert avoided(nights.run(BOTH_HOLD, f"--check={PROOF}")) == ["greedy"]
    assert nights.run(BOTH_HOLD, "--node=gpu-1").status == 0

    excused = nights.run(BOTH_HOLD, "--skip=audit.memory-use")
    assert (excused.status, avoided(excused), sightings(nights)) == (0, [], [seen])

    nights.tenant("greedy", hour=2)
    assert (nights.run({}, "--profile=read-only").status, sightings(nights)) == (0, [seen])
    restarted = nights.run(BOTH_HOLD, hour=3)
    assert (restarted.status, avoided(restarted), sightings(nights)) == (0, [], [])


def test_the_sighting_of_a_pod_that_has_gone_is_dropped(nights):
    nights.tenant("greedy")
    nights.run(BOTH_HOLD, "--check=audit.memory-use", over=["greedy"])
    assert len(sightings(nights)) == 1

    nights.memory.cluster.delete(kinds.POD, "greedy", "default")
    nights.memory.settle()

    assert (nights.run(BOTH_HOLD).status, sightings(nights)) == (0, [])


def test_no_sighting_is_stored_by_the_read_only_profile_or_during_an_upgrade(nights):
    nights.tenant("greedy")

    assert nights.run({}, "--profile=read-only", over=["greedy"]).having("failed") == {
        "audit.memory-use",
        UNCAPPED_PODS,
    }
    assert nights.run(BOTH_HOLD, over=["greedy", "during an upgrade"]).status == 10
    assert sightings(nights) == []


def test_what_the_real_audit_measures_is_remembered(memory, tmp_path):
    memory.install(sharing_mode="NvFractions").add_tenant("greedy", fraction="0.5")
    uid = memory.cluster.get(kinds.POD, "greedy", "default")["metadata"]["uid"]
    sample = f'{FRACTIONING_EXPORTER.of_pods.name}{{pod_uuid="{uid}",gpu_uuid="GPU-1"}}'

    def failures_while_it_holds(mib):
        for pod in memory.cluster.list(kinds.POD, "gpu-fractioning"):
            page = "gpu-fractioning", pod["metadata"]["name"], "proxy/metrics"
            memory.api.pod_pages[page] = f"{sample} {mib * 2**20}\n"
        checks = "--check=audit.memory-use", f"--check={UNCAPPED_PODS}"
        return Run(memory.inventory, tmp_path, "--profile=smoke", *checks).result().having("failed")

    assert failures_while_it_holds(30_000) == {"audit.memory-use", UNCAPPED_PODS}
    assert failures_while_it_holds(1_000) == {UNCAPPED_PODS}
