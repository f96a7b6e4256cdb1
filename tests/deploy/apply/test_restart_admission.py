"""What admission adds to a restart of the driver, in memory. The test plays the GPU Operator and the prover."""

import math

import pytest

from aliquot.cluster import node_closing
from aliquot.cluster.node_admission import AdmissionReason, admission_of, has_taint, is_driver_restarting
from aliquot.deploy.apply import driver_rollout
from aliquot.deploy.apply.driver_rollout import DriverRollout
from aliquot.deploy.apply.outline import PlanOutline
from aliquot.deploy.apply.restart_admission import ProofOutcome, RestartAdmission
from aliquot.deploy.gates.waiting import GateContext
from aliquot.deploy.plan import driver_holds
from aliquot.errors import ClusterError
from aliquot.inventory.loader import Inventory
from aliquot.kube import kinds
from aliquot.model.spec import ADMISSION_TAINT as KEY
from aliquot.upstream.node_labels import UPGRADE_STATE_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.deploy.apply.test_driver_rollout import NAMESPACE, gpu_node, operator_deployment
from tests.naming import names

NODES = ("a", "b", "c")
FAILS = ProofOutcome(AdmissionReason.PROOF_FAILED, "it allocated past its limit")
NO_ROOM = ProofOutcome(AdmissionReason.UNTESTED, "every GPU is in use", lacks_room=True)
ON, NEW_DRIVER = {"node_admission": True}, "615.80.01"


class Killed(BaseException):
    pass


class Upgrade:
    """Three outdated nodes. After each of the rollout's writes, the operator restarts and uncordons any that it may."""

    def __init__(self, memory, monkeypatch):
        monkeypatch.setattr(driver_rollout, "REACTION_SECONDS", 0)
        self.memory, self.cluster = memory, memory.cluster
        self.restarted, self.unproved, self.outcomes = [], set(), {}
        self.writes_left = math.inf
        memory.add(operator_deployment())
        memory.settle()
        memory.remove(kinds.NODE, "gpu-1")
        self.renew_nodes()
        variables = {"aliquot_gpu_operator_namespace": NAMESPACE, "aliquot_node_admission": True}
        self.spec = Inventory(memory.inventory).spec("lab", variables)
        patch = self.cluster.patch

        def patch_and_react(*arguments, **options):
            written = patch(*arguments, **options)
            self.operate()
            self.writes_left -= 1
            if self.writes_left == 0:
                raise Killed
            return written

        monkeypatch.setattr(self.cluster, "patch", patch_and_react)

    def renew_nodes(self):
        for name in NODES:
            if self.node(name):
                self.memory.remove(kinds.NODE, name)
            self.memory.add(gpu_node(name, **{driver_holds.SKIP_LABEL: "true"}))
            self.memory.edit(kinds.NODE, name, {"metadata": {"annotations": {driver_holds.HELD: "true"}}})
        self.restarted.clear()

    def node(self, name):
        return self.cluster.get(kinds.NODE, name)

    def closed(self):
        return [name for name in NODES if has_taint(self.node(name), KEY)]

    def operate(self):
        for node in self.cluster.list(kinds.NODE, labels=UPGRADE_STATE_LABEL):
            name = objects.name(node)
            if driver_holds.state_of(
                node
            ) == driver_holds.REQUIRED and driver_holds.SKIP_LABEL not in objects.labels(node):
                assert is_driver_restarting(node)
                stays = dig(node, "spec.unschedulable") and not driver_holds.is_cordoned_by_us(node)
                done = {"labels": {UPGRADE_STATE_LABEL: driver_holds.DONE}}
                self.memory.edit(
                    kinds.NODE, name, {"metadata": done, "spec": {"unschedulable": stays or None}}
                )
                self.restarted.append(name)
                self.unproved.add(name)
            assert name not in self.unproved or has_taint(node, KEY), f"{name} is open and unproved"

    def prove(self, _context, name, _seconds):
        node = self.node(name)
        if node_closing.quarantine_of(node) is not None:
            return ProofOutcome(AdmissionReason.QUARANTINED)
        outcome = self.outcomes.get(name, ProofOutcome(AdmissionReason.PROVED))
        node = node_closing.write_state(self.cluster, node, outcome.reason, outcome.text)
        if outcome.reason is AdmissionReason.PROVED:
            assert name in self.restarted
            self.unproved.discard(name)
            node_closing.lift_taint(self.cluster, node, KEY)
        return outcome

    def run(self, prover=None):
        context = GateContext(self.cluster, self.spec, None)
        admission = RestartAdmission(context, prover or self.prove, 0, print)
        DriverRollout(context, 5, print, lambda: None, admission).finish()
        assert not any(
            driver_holds.is_held(node) or driver_holds.owes_proof(node) for node in map(self.node, NODES)
        )
        return context.remarks


@pytest.fixture
def upgrade(memory, monkeypatch):
    return Upgrade(memory, monkeypatch)


@pytest.mark.parametrize(
    "outcome",
    [
        FAILS,
        NO_ROOM,
        ProofOutcome(AdmissionReason.UNTESTED, "no image"),
        ProofOutcome(AdmissionReason.WAITING_FOR_STACK, "no mpsd"),
    ],
    ids=["failed", "no room on an empty node", "untested", "no stack"],
)
def test_a_node_that_does_not_pass_stops_this_run_and_the_next(upgrade, outcome):
    upgrade.outcomes["b"] = outcome
    for _ in range(2):
        with pytest.raises(ClusterError) as stop:
            upgrade.run()
        assert names(str(stop.value), "b", outcome.text)
        assert (upgrade.restarted, upgrade.closed()) == (["a", "b"], ["b"])

    upgrade.outcomes.clear()
    assert upgrade.run() == []
    assert (upgrade.restarted, upgrade.closed()) == (["a", "b", "c"], [])


def test_a_quarantine_lets_the_rollout_go_on_without_the_node(upgrade):
    upgrade.outcomes["b"] = FAILS
    with pytest.raises(ClusterError):
        upgrade.run()
    for name in ("b", "c"):
        node_closing.quarantine_node(upgrade.cluster, name, KEY, "")

    assert len(upgrade.run()) == 2
    assert (upgrade.restarted, upgrade.closed()) == (["a", "b", "c"], ["b", "c"])
    assert admission_of(upgrade.node("c"), KEY).reason is AdmissionReason.QUARANTINED


def test_removing_the_taint_by_hand_is_no_proof(upgrade):
    upgrade.outcomes["a"] = FAILS
    with pytest.raises(ClusterError):
        upgrade.run()
    upgrade.unproved.clear()
    upgrade.memory.edit(kinds.NODE, "a", {"spec": {"taints": None}})

    with pytest.raises(ClusterError):
        upgrade.run()
    assert (upgrade.restarted, upgrade.closed()) == (["a"], ["a"])


def test_the_node_that_failed_goes_first_when_the_driver_changes_again(upgrade):
    upgrade.outcomes["b"] = FAILS
    with pytest.raises(ClusterError):
        upgrade.run()
    for name in NODES:
        upgrade.memory.edit(
            kinds.NODE, name, {"metadata": {"labels": {UPGRADE_STATE_LABEL: driver_holds.REQUIRED}}}
        )
    upgrade.outcomes.clear()

    upgrade.run()
    assert (upgrade.restarted[2:], upgrade.closed()) == (["b", "a", "c"], [])


def test_a_cordoned_node_and_one_that_is_full_of_its_tenants_stay_closed_and_stop_nothing(upgrade):
    upgrade.memory.edit(kinds.NODE, "a", {"spec": {"unschedulable": True}})

    def prove_beside_a_tenant(context, name, seconds):
        if name == "b":
            upgrade.memory.add_tenant("survivor", node="b")
        return upgrade.prove(context, name, seconds)

    upgrade.outcomes["b"] = NO_ROOM
    cordoned, full = upgrade.run(prove_beside_a_tenant)

    assert (names(cordoned, "node a"), names(full, "node b")) == (True, True)
    assert (upgrade.restarted, upgrade.closed()) == (["a", "b", "c"], ["a", "b"])
    assert dig(upgrade.node("a"), "spec.unschedulable")


def test_killed_after_any_write_no_restarted_node_is_open_unproved_and_a_failure_still_stops_the_rest(
    upgrade,
):
    upgrade.outcomes["b"] = FAILS
    for writes in range(1, 100):
        upgrade.unproved.clear()
        upgrade.renew_nodes()
        upgrade.writes_left = writes
        with pytest.raises((Killed, ClusterError)) as ending:
            upgrade.run()
        upgrade.writes_left = math.inf
        if ending.type is Killed:
            with pytest.raises(ClusterError):
                upgrade.run()
        assert (upgrade.restarted, upgrade.closed()) == (["a", "b"], ["b"]), writes
        if ending.type is not Killed:
            break
    assert 15 < writes < 99


def admission_lines(site):
    (restart,) = (each for each in site.plan().disruptions if each.key == "driver_restart")
    return restart, [line for line in restart.details if line.startswith("node admission")]


def test_turning_admission_on_names_what_restarts_and_closes_no_node(site):
    site.install().declare(**ON)

    restart, (line,) = admission_lines(site)

    assert set(site.consent_needed()) == {"driver_restart", "enforcer_restart"}
    assert names(restart.summary, "daemonsets.tolerations")
    assert line in site.preflight(check_mode=True, with_charts=False)[1].plan
    assert PlanOutline.of(site.plan()).proof_mode is None


def test_the_plan_proves_under_the_mode_that_runs_and_says_nothing_with_admission_off(site):
    site.install(**ON).declare(**ON, driver_version=NEW_DRIVER, sharing_mode="HamiCore")
    assert names(admission_lines(site)[1], "NvFractions")
    assert PlanOutline.of(site.plan()).proof_mode == "NvFractions"

    site.declare(driver_version=NEW_DRIVER)
    assert (admission_lines(site)[1], PlanOutline.of(site.plan()).proof_mode) == ([], None)


def test_a_new_driver_is_refused_while_the_enforcer_could_not_return_to_a_closed_node(site):
    change = ON | {"driver_version": NEW_DRIVER}
    site.install().declare(**change)
    assert "--tags gpu_fractioning" in site.finding("admission-restart").next_step

    site.declare(**change, allow={"enforcer_restart": site.spec().components["gpu_fractioning"].version})
    site.deploy(roles=["gpu_fractioning"])

    assert "admission-restart" not in site.blockers()
    assert PlanOutline.of(site.plan()).proof_mode == "NvFractions"
