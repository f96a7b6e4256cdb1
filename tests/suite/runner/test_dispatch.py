"""Which nodes a check goes to on a full cluster, and how it ends when none has room. No probe runs."""

import re
from types import SimpleNamespace

import pytest
import yaml

from aliquot.errors import ClusterError
from aliquot.model.modes import Mode
from aliquot.model.spec import ADMISSION_TAINT, Pool, PoolKind
from aliquot.suite.cluster.occupancy import survey
from aliquot.suite.declaration import Check, CheckScope, GpuNeed, Profile
from aliquot.suite.guarantees import GUARANTEES
from aliquot.suite.options import Options
from aliquot.suite.outcomes import CheckResult, Failed, NoFreeGpu, NotPlaced, RoomTaken, Untested, conclude
from aliquot.suite.runner.dispatch import Dispatcher
from tests.suite.local_node import fraction_pod

SMALL = {"gpu_need": GpuNeed.SMALL_FRACTIONS}
PROOF = Check("memory.past-share", "A claim.", scope=CheckScope.EVERY_NODE, proves_enforcement=True, **SMALL)
ANY_CARD, IDLE_CARD = Check("memory.small", "A claim.", **SMALL), Check("memory.large", "A claim.")


class Cluster:
    """Each node has one card, of which `booked` gives the tenant's part. A node's model is its name's first letter."""

    def __init__(self, booked, mode=Mode.NV_FRACTIONS, skips=None, **options):
        self.booked, self.guarantees, self.options = booked, GUARANTEES[mode], Options(**options)
        self.spec = SimpleNamespace(
            pools=[Pool("default", PoolKind.FRACTIONAL)],
            skip_checks=skips or {},
            node_admission=False,
            node_admission_taint=ADMISSION_TAINT,
        )
        self.workspace = SimpleNamespace(sweep=lambda: None, remove=lambda _: None)
        self.proofs = SimpleNamespace(is_recording=True, has_failed=lambda _, node: node is self.failed)
        self.api = self.timeouts = self.failed = None
        self.tested, self.is_found_uncapped, self.lists = {}, lambda _: False, 0
        self.nodes = {name: self.node(name) for name in booked}
        self.dispatcher = Dispatcher(self, [])

    @staticmethod
    def node(name):
        labels = {"nvidia.com/gpu.memory": "40960", "nvidia.com/gpu.product": name[0]}
        status = {"allocatable": {"nvidia.com/gpu": "1"}, "conditions": [{"type": "Ready", "status": "True"}]}
        return {"metadata": {"name": name, "labels": labels}, "status": status}

    def read_node(self, name):
        return self.nodes[name] if name in self.booked else None

    def card_mib(self, _):
        return 40960

    def occupancy_by_node(self):
        self.lists += 1
        found = {}
        for name, part in self.booked.items():
            tenant = fraction_pod(name, {"gpu-fraction": str(part)})
            tenant["spec"]["nodeName"] = name
            found[name] = survey(self.nodes[name], [tenant] if part else [], [], "run")
        return found

    def run(self, check, before=lambda node: None):
        def body(node, result):
            node.ran_beside_tenants = bool(self.booked[node.name])
            before(node)
            self.tested[node.name] = []
            result.passed("it holds")

        result = CheckResult()
        conclude(result, lambda: self.dispatcher.run(check, body, result))
        return result


def outcomes(result):
    return {name: each.outcome for name, each in result.nodes.items()}


def raising(*endings):
    remaining = list(endings)

    def before(_):
        if remaining:
            raise remaining.pop(0)

    return before


def test_the_proof_runs_on_every_node_with_room_and_passes_over_the_others():
    cluster = Cluster({"a1": 0, "a2": 0.8, "b1": 0.95})

    result = cluster.run(PROOF)
    reasons = dict(cluster.dispatcher.passed_over)
    cluster.run(IDLE_CARD)

    beside = {name: each.evidence.get("beside_tenants") for name, each in result.nodes.items()}
    assert (result.outcome, beside, list(reasons)) == ("passed", {"a1": None, "a2": True}, ["b1"])
    assert cluster.dispatcher.passed_over == reasons


def test_a_node_that_the_user_named_must_be_tried():
    result = Cluster({"a1": 0.8, "a2": 0.95}, nodes=("a1", "a2")).run(PROOF)
    assert outcomes(result) == {"a1": "passed", "a2": "untested"}


def test_a_node_that_makes_room_during_the_proof_is_tried_and_the_cluster_is_listed_twice():
    cluster = Cluster({f"a{number}": 0.95 if number % 2 else 0.8 for number in range(50)})
    result = cluster.run(PROOF, lambda _: cluster.booked.update(a1=0.5))
    assert (len(result.nodes), "a1" in result.nodes, cluster.lists) == (26, True, 2)


def test_a_node_that_joins_during_the_proof_is_tried():
    cluster = Cluster({"a1": 0})

    def join(_):
        cluster.booked["a2"], cluster.nodes["a2"] = 0.5, cluster.node("a2")

    assert outcomes(cluster.run(PROOF, join)) == {"a1": "passed", "a2": "passed"}


@pytest.mark.parametrize("during", ["a1", "a2"], ids=["before-its-turn", "during-its-try"])
@pytest.mark.parametrize("change", ["deleted", "cordoned"])
def test_a_node_that_is_taken_away_during_the_proof_is_passed_over(change, during):
    cluster, tried = Cluster({"a1": 0, "a2": 0}, parallel=1), []

    def before(node):
        tried.append(node.name)
        if node.name == during and change == "deleted":
            del cluster.booked["a2"]
        elif node.name == during:
            cluster.nodes["a2"]["spec"] = {"unschedulable": True}
        if node.name == "a2":
            raise Untested("KAI did not place the probe in time")

    result = cluster.run(PROOF, before)

    assert (result.outcome, list(cluster.dispatcher.passed_over)) == ("passed", ["a2"])
    assert tried == sorted({"a1", during})


@pytest.mark.parametrize("ending", [Untested("no answer in time"), ClusterError("no route to the kubelet")])
@pytest.mark.parametrize("check", [PROOF, ANY_CARD], ids=["every-node", "each-model"])
def test_any_check_whose_node_is_taken_away_goes_to_another(check, ending):
    cluster = Cluster({"a1": 0, "a2": 0.5}, parallel=1)

    def before(node):
        if node.name == "a1":
            del cluster.booked["a1"]
            raise ending

    assert outcomes(cluster.run(check, before)) == {"a2": "passed"}


def test_a_node_that_is_replaced_under_its_name_is_tried_as_the_new_node():
    cluster, tried = Cluster({"a1": 0, "a2": 0}, parallel=1), []
    live, list_all = cluster.nodes | {"a2": cluster.node("a2")}, cluster.occupancy_by_node
    live["a2"]["metadata"]["uid"] = "new"
    cluster.read_node = live.get
    cluster.occupancy_by_node = lambda: (cluster.nodes.update(live if tried else {}), list_all())[1]

    cluster.run(PROOF, lambda node: tried.append(cluster.nodes[node.name]["metadata"].get("uid")))

    assert tried == [None, "new"]


def test_a_failure_stays_one_if_the_cluster_cannot_be_listed_again():
    cluster = Cluster({"a1": 0})

    def before(_):
        cluster.occupancy_by_node = lambda: raising(ClusterError("the API server has gone"))(None)
        raise Failed("it got too much")

    assert cluster.run(PROOF, before).outcome == "failed"


def test_a_try_that_ends_untested_on_a_node_that_is_still_there_stays_untested():
    result = Cluster({"a1": 0, "a2": 0}, parallel=1).run(PROOF, raising(Untested("no image")))
    assert outcomes(result) == {"a1": "untested", "a2": "passed"}


@pytest.mark.parametrize(
    ("endings", "expected"),
    [
        ([NoFreeGpu("taken"), NotPlaced("refused"), RoomTaken("full")], {"a1": "passed"}),
        ([RoomTaken("full")] * 2 + [NoFreeGpu("left alone")] * 2, {"a1": "untested"}),
    ],
    ids=["mends", "stays"],
)
def test_a_try_that_a_tenant_disturbs_is_repeated(endings, expected):
    assert outcomes(Cluster({"a1": 0.8}).run(PROOF, raising(*endings))) == expected


def test_other_checks_prefer_a_node_that_failed_them_then_an_idle_card_then_the_most_room():
    cluster = Cluster({"a1": 0.5, "a2": 0, "b1": 0.8, "b2": 0.6, "c1": 0, "c2": 0.8})
    cluster.failed = cluster.nodes["c2"]
    assert sorted(cluster.run(ANY_CARD).nodes) == ["a2", "b2", "c2"]


def test_a_model_that_was_tested_only_beside_tenants_is_not_held_to_the_checks_for_idle_cards():
    cluster = Cluster({"a1": 0, "b1": 0.8, "c1": 0})
    cluster.run(PROOF)
    cluster.booked["c1"] = 0.5
    assert outcomes(cluster.run(IDLE_CARD)) == {"a1": "passed", "c1": "untested"}


@pytest.mark.parametrize(
    ("check", "booked", "profile", "mode", "expected"),
    [
        (IDLE_CARD, 0.5, Profile.SMOKE, Mode.NV_FRACTIONS, "not_applicable"),
        (IDLE_CARD, 0.5, Profile.FULL, Mode.NV_FRACTIONS, "untested"),
        (PROOF, 0.95, Profile.SMOKE, Mode.NV_FRACTIONS, "untested"),
        (PROOF, 0.5, Profile.SMOKE, Mode.NON_MEMORY_ENFORCED, "not_applicable"),
        (Check("isolation.none", "", gpu_need=GpuNeed.NOTHING), 0.95, Profile.FULL, Mode.HAMI_CORE, "passed"),
    ],
    ids=["smoke", "full", "proof", "no-cap-to-prove", "needs-no-gpu"],
)
def test_how_a_check_ends_where_there_is_no_room(check, booked, profile, mode, expected):
    result = Cluster({"a1": booked}, mode, profile=profile).run(check)
    assert (result.outcome, "no_room" in result.evidence) == (expected, expected == "not_applicable")


def test_the_smoke_profile_excuses_a_check_only_for_want_of_room():
    cordoned, refusing = (Cluster({"a1": 0}, profile=Profile.SMOKE) for _ in range(2))
    cordoned.nodes["a1"]["spec"] = {"unschedulable": True}

    results = cordoned.run(IDLE_CARD), refusing.run(IDLE_CARD, raising(*[NotPlaced("KAI says no")] * 4))

    assert [result.outcome for result in results] == ["untested", "untested"]


def test_a_refusal_on_one_model_is_not_hidden_by_another_that_has_filled_up():
    def before(node):
        raise NoFreeGpu("taken") if node.name == "a1" else NotPlaced("KAI says no")

    assert Cluster({"a1": 0, "b1": 0}, profile=Profile.SMOKE).run(IDLE_CARD, before).outcome == "untested"


def test_one_line_skips_all_the_checks_that_found_too_few_gpus_and_keeps_the_earlier_skips():
    cluster, ids = Cluster({"a1": 0}, skips={"pools.*": "not: ours"}), ["memory.two", "scheduling.two"]

    first, second = (cluster.run(Check(each, ""), raising(*[NoFreeGpu("one is free")] * 4)) for each in ids)

    assert (first.outcome, first.message, first.finding) == ("untested", second.message, second.finding)
    flags, variable = re.findall("`(.*?)`", first.message)
    skips = yaml.safe_load(variable)["aliquot_skip_checks"]
    assert (flags.split()[1::2], list(skips), skips["pools.*"]) == (ids, ["pools.*", *ids], "not: ours")
