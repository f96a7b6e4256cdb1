"""A run plans for its own roles only, applies only what it planned, and owns only what it installed."""

from functools import partial

import pytest

from aliquot.cluster.facts import Facts
from aliquot.cluster.record import ClusterRecord, read_record, write_record
from aliquot.deploy.apply.outline import PlanOutline
from aliquot.deploy.apply.run import DeployRun
from aliquot.deploy.apply.uninstall import Uninstall
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan import planner
from aliquot.deploy.plan.model import ROLES, Action
from aliquot.deploy.plan.state import ClusterState, DesiredState, Tenants
from aliquot.deploy.planning import make_plan
from aliquot.deploy.preflight.engine import PreflightError
from aliquot.helm.program import Helm
from aliquot.helm.releases import read_release
from aliquot.inventory.variables import spec_of
from aliquot.kube import kinds
from aliquot.model.finding import Level
from aliquot.util.trees import dig
from aliquot.values.wiring import derive

QUEUES = [{"name": "vision", "namespaces": ["vision"], "gpu": {"quota": 1}}]
POLICY = (kinds.CLUSTER_POLICY, "cluster-policy")


def run_on(memory):
    return DeployRun(memory.spec(), memory.cluster, Lock(memory.cluster, "test"), False, lambda _: None)


def blockers(call):
    with pytest.raises(PreflightError) as refusal:
        call()
    return {(each.id, *each.objects) for each in refusal.value.findings if each.level is Level.BLOCKER}


def test_the_planner_needs_no_cluster(tmp_path):
    variables = {
        "context": "a",
        "pins": "2026-11",
        "sharing_mode": "HamiCore",
        "platform": "generic",
        "queues": QUEUES,
    }
    spec = spec_of("prod", {f"aliquot_{name}": value for name, value in variables.items()}, tmp_path)
    desired = DesiredState(spec, derive(spec, "standard"))

    plan = planner.plan_run(desired, ClusterState(), planner.plan_steps(desired, ClusterState()), Tenants())

    assert list(plan.steps) == ["gpu_operator", "hami_isolator", "kai_scheduler", "tenancy"]
    assert {step.action for step in plan.steps.values()} == {Action.INSTALL}
    assert [edit.name for edit in plan.edits(kinds.NAMESPACE)] == ["vision"]
    outline = PlanOutline.of(plan, spec)
    assert PlanOutline.from_data(outline.as_data()) == outline


@pytest.mark.parametrize(
    ("pending", "owners"),
    [
        ({"driver_version": "615.80.01"}, {"gpu_operator"}),
        ({"gpu_fractioning_version": "v0.1.8"}, {"gpu_fractioning"}),
        ({"kai_scheduler_version": "v0.18.6"}, {"kai_scheduler"}),
        ({"kai_scheduler_version": "v0.17.0"}, {"kai_scheduler"}),
        ({"gpu_operator_values": {"cdi": {"nriPluginEnabled": True}}}, {"gpu_operator"}),
        (
            {"gpu_operator_values": {"daemonsets": {"tolerations": [{"operator": "Exists"}]}}},
            {"gpu_operator"},
        ),
        ({"require_rehearsal": True, "driver_version": "615.80.01"}, {"gpu_operator"}),
        ({"sharing_mode": "HamiCore"}, {"hami_isolator", "kai_scheduler", "sharing_mode"}),
    ],
    ids=lambda value: "+".join(sorted(value)),
)
def test_a_role_alone_has_no_work_and_no_blocker_from_the_changes_of_others(memory, pending, owners):
    memory.install(queues=QUEUES)
    memory.add_tenant("trainer", fraction="0.5")
    memory.declare(queues=QUEUES, **pending)

    for role in ROLES:
        if role in owners:
            assert make_plan(memory.spec(), Facts(memory.cluster), [role]).has_work, role
        else:
            plan, _ = run_on(memory).preflight(roles=[role])
            assert (plan.has_work, plan.disruptions) == (False, ()), role


@pytest.mark.parametrize("role", ["kai_scheduler", "sharing_mode"])
def test_a_role_alone_does_not_take_the_cap_off_half_way_through_a_change_of_mode(memory, role):
    memory.install()
    memory.declare(sharing_mode="HamiCore")

    assert blockers(lambda: run_on(memory).preflight(roles=[role])) == {("role-order",)}


def test_the_whole_stacks_plan_does_not_let_a_role_skip_the_ones_before_it(memory):
    memory.install(sharing_mode="NonMemoryEnforced")
    memory.declare(sharing_mode="HamiCore")
    run = run_on(memory)
    whole = run.commit_to(run.preflight()[1])

    assert blockers(lambda: run.start_role(["kai_scheduler"], whole)) == {("role-order",)}


def test_nv_fractions_waits_for_the_gpu_operator_and_the_driver_that_it_needs(memory):
    memory.install(pins="2026-08", sharing_mode="NonMemoryEnforced")
    memory.declare(pins="2026-11", sharing_mode="NvFractions")

    assert blockers(lambda: run_on(memory).preflight(roles=ROLES[1:])) >= {("role-order",), ("host-driver",)}


def test_a_role_that_plans_under_another_roles_lock_shows_its_plan_and_spends_its_consent(memory):
    memory.install()
    memory.edit(*POLICY, {"spec": {"mig": {"strategy": "mixed"}}})
    memory.declare(gpu_fractioning_version="v0.1.8", allow={"enforcer_restart": "v0.1.8"})
    run = run_on(memory)

    second = run.start_role(["gpu_fractioning"], run.start_role(["gpu_operator"]))

    assert second.changed
    assert second.plan
    assert list(read_record(memory.cluster).spent_consent) == ["enforcer_restart"]


def test_queues_alone_are_refused_on_a_cluster_without_kai(memory):
    memory.declare(queues=QUEUES)

    assert blockers(lambda: run_on(memory).preflight(roles=["tenancy"])) == {("role-order",)}


def test_the_teams_namespaces_stay_privileged_until_kai_has_left_hami_core(memory):
    memory.install(sharing_mode="HamiCore", queues=QUEUES, allow={"privileged_namespaces": ["vision"]})
    memory.declare(queues=QUEUES)

    def restored(*roles):
        return [
            edit.name
            for edit in make_plan(memory.spec(), Facts(memory.cluster), roles).edits(kinds.NAMESPACE)
        ]

    assert (restored("tenancy"), restored("hami_isolator", "tenancy"), restored(*ROLES)) == (
        [],
        [],
        ["vision"],
    )


def test_drift_that_arises_after_the_plan_needs_its_own_consent(memory):
    memory.install()
    memory.edit(*POLICY, {"spec": {"mig": {"strategy": "mixed"}}})
    run = run_on(memory)
    planned = run.start_role(ROLES)
    memory.edit(*POLICY, {"spec": {"driver": {"version": "620.70.06"}}})

    assert blockers(lambda: run.confirm(planned.outline)) == {("consent", "driver_restart")}
    assert dig(memory.cluster.get(*POLICY), "spec.driver.version") == "620.70.06"
    assert not run.lock.is_ours()


def test_a_tenant_that_arrives_in_mid_run_makes_a_change_of_mode_need_consent(memory):
    memory.install()
    memory.declare(sharing_mode="NonMemoryEnforced")
    run = run_on(memory)
    planned = run.start_role(ROLES)
    for role in ("gpu_pools", "gpu_fractioning", "hami_isolator"):
        planned = run.start_role([role], planned)
        assert not planned.changed
    memory.add_tenant("trainer", fraction="0.5")

    assert blockers(lambda: run.start_role(["kai_scheduler"], planned)) == {("consent", "mode_change")}


def lists_every_pod(memory, call):
    """Return the call's result, and whether it listed the pods of every namespace."""
    before = len(memory.calls)
    result = call()
    return result, any(
        (each.verb, each.resource) == ("list", "pods") and not each.namespace
        for each in memory.calls[before:]
    )


def test_only_a_role_that_writes_lists_the_pods_again_and_its_consent_still_holds(memory):
    memory.install()
    memory.add_tenant("trainer", fraction="0.5")
    memory.declare(sharing_mode="NonMemoryEnforced", allow={"mode_change": "NonMemoryEnforced"})
    run = run_on(memory)
    planned, listing = run.start_role(ROLES), []

    for role in ROLES[1:6]:
        planned, has_listed = lists_every_pod(memory, partial(run.start_role, [role], planned))
        listing += [role] * has_listed
        assert not planned.changed, role

    assert listing == ["kai_scheduler", "sharing_mode"]


def test_a_role_with_nothing_to_write_still_finds_that_the_cluster_has_changed(memory):
    memory.install()
    memory.edit(*POLICY, {"spec": {"mig": {"strategy": "mixed"}}})
    run = run_on(memory)
    planned = run.start_role(ROLES)
    (operator, *_) = memory.cluster.list(kinds.DEPLOYMENT, "gpu-fractioning")
    memory.edit(kinds.DEPLOYMENT, operator["metadata"]["name"], {"spec": {"replicas": 3}}, "gpu-fractioning")

    assert blockers(lambda: run.start_role(["gpu_pools"], planned)) == {("consent", "enforcer_restart")}
    assert not run.lock.is_ours()


def test_a_repair_leaves_what_its_plan_did_not_show_and_the_next_plan_shows_it(memory):
    memory.install()
    memory.edit(*POLICY, {"spec": {"mig": {"strategy": "mixed"}}})
    run = run_on(memory)
    planned = run.start_role(ROLES)
    memory.edit(kinds.DEPLOYMENT, "gpu-operator", {"spec": {"replicas": 3}}, "gpu-operator")

    run.release(planned.outline, "gpu_operator")

    assert dig(memory.cluster.get(*POLICY), "spec.mig.strategy") == "single"
    assert memory.cluster.get(kinds.DEPLOYMENT, "gpu-operator", "gpu-operator")["spec"]["replicas"] == 3
    again = run.confirm(planned.outline)
    assert again.changed
    assert again.outline.steps["gpu_operator"].drift == ["Deployment gpu-operator/gpu-operator"]


@pytest.fixture(params=["other values", "after the last run"])
def falsely_claimed(request, memory):
    """A record as one role of aliquot 0.1.0 left it, and a KAI that someone else has installed since."""
    spec = memory.spec()
    kai, values = spec.components["kai_scheduler"], {}
    run = run_on(memory)
    run.take_lock()
    write_record(memory.cluster, ClusterRecord(spec.name, {each.name: each.place for each in spec.stack}))
    if request.param == "after the last run":
        values = memory.plan().steps["kai_scheduler"].values
        run.lock.release()
        long_ago = {"metadata": {"managedFields": [{"manager": "aliquot", "time": "2026-01-01T00:00:00Z"}]}}
        memory.edit(kinds.LEASE, "aliquot-run", long_ago, "aliquot-system")
    with Helm(spec).chart(kai) as chart:
        where = ("--namespace", kai.namespace, "--create-namespace", "--no-hooks")
        memory.helm("install", kai.release, str(chart), *where, "--values=-", values=values)
    return memory


def test_a_release_that_an_old_record_only_claims_needs_adoption(falsely_claimed):
    assert blockers(run_on(falsely_claimed).preflight) == {("adoption",)}


def test_a_release_that_an_old_record_only_claims_is_never_uninstalled(falsely_claimed):
    run = run_on(falsely_claimed)
    Uninstall(run).plan()

    assert not Uninstall(run).remove("kai_scheduler").changed
    assert read_release(falsely_claimed.cluster, "kai-scheduler", "kai-scheduler").status == "deployed"
    assert "kai_scheduler" not in read_record(falsely_claimed.cluster).releases


def test_a_release_stays_ours_after_someone_upgrades_it_with_other_values(memory):
    memory.install()
    kai = memory.spec().components["kai_scheduler"]
    with Helm(memory.spec()).chart(kai) as chart:
        memory.helm("upgrade", kai.release, str(chart), "-n", kai.namespace, "--reset-values", "--no-hooks")

    step = memory.plan().steps["kai_scheduler"]

    assert (step.action, step.adopts) == (Action.UPGRADE, False)
