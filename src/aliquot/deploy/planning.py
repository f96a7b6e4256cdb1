"""Reads what the planner needs from a cluster, and returns its Plan. Nothing here writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from aliquot.cluster.effective_spec import resolve_spec
from aliquot.cluster.facts import Facts
from aliquot.cluster.queue_use import QueueUse
from aliquot.deploy import kai_operator
from aliquot.deploy.dra_pods import read_dra_pods
from aliquot.deploy.drift import find_drift
from aliquot.deploy.ownership import verified_record
from aliquot.deploy.plan import disruptions, planner, queue_changes, teams
from aliquot.deploy.plan.model import ROLES, Plan, Step
from aliquot.deploy.plan.state import ClusterState, ComponentState, DesiredState, Tenants
from aliquot.kube import kinds
from aliquot.model.spec import (
    ENFORCERS,
    GPU_FRACTIONING,
    GPU_OPERATOR,
    HAMI_ISOLATOR,
    KAI_SCHEDULER,
    TENANCY,
    Component,
    Spec,
)
from aliquot.util import masking, objects
from aliquot.util.trees import dig
from aliquot.values.wiring import Wiring, derive


@dataclass(frozen=True)
class DraftPlan:
    """A plan's steps, before the cluster's pods have been listed to find whom they disrupt."""

    desired: DesiredState
    state: ClusterState
    steps: dict[str, Step]

    def with_tenants(self, facts: Facts) -> Plan:
        """Return the whole plan. Pods are listed only if a step could disrupt one."""
        desired, state, steps = self.desired, self.state, self.steps
        tenants = Tenants(
            facts.gpu_pods if disruptions.may_reach_gpu_pods(desired, state, steps) else (),
            _read_queue_uses(self, facts),
            read_dra_pods(facts.cluster) if disruptions.evicts_dra_pods(desired, state, steps) else (),
        )
        return planner.plan_run(desired, state, steps, tenants)

    def without_tenants(self) -> Plan:
        """Return the plan for a cluster with no pods. It has every write, but may lack disruptions."""
        return planner.plan_run(self.desired, self.state, self.steps, Tenants())


def draft_plan(declared: Spec, facts: Facts, roles: Sequence[str] = ROLES) -> DraftPlan:
    """Return the steps for these roles' part of the cluster."""
    spec, wiring = resolve_spec(declared, facts)
    if GPU_OPERATOR not in roles:
        wiring = _wiring_as_released(spec, wiring, facts)
    desired = DesiredState(spec, wiring, tuple(name for name in ROLES if name in roles))
    state = read_state(desired, facts)
    return DraftPlan(desired, state, planner.plan_steps(desired, state))


def make_plan(declared: Spec, facts: Facts, roles: Sequence[str] = ROLES) -> Plan:
    """Return the plan for these roles' part of the cluster."""
    return draft_plan(declared, facts, roles).with_tenants(facts)


def read_state(desired: DesiredState, facts: Facts) -> ClusterState:
    """Return the state of the cluster, as far as the run's roles depend on it."""
    record = verified_record(facts, ENFORCERS + desired.roles)
    planned = {each.name: each for each in planner.planned_components(desired, record)}
    managed = {name: _read_component(each, desired, facts) for name, each in planned.items() if each.managed}
    config = facts.stack.fractioning_config if GPU_FRACTIONING in managed else None
    has_teams = TENANCY in planned or (HAMI_ISOLATOR in planned and desired.spec.queues)
    return ClusterState(
        record=record,
        components=managed,
        mode=facts.mode,
        nodes=facts.nodes,
        namespaces=facts.cluster.list(kinds.NAMESPACE, metadata_only=True) if has_teams else (),
        queues=facts.queues if TENANCY in planned else {},
        cluster_policy=facts.cluster_policy,
        has_fractioning_crd=kinds.FRACTIONING_CONFIG.group in facts.api_groups,
        has_fractioning_config=config is not None and not objects.is_deleting(config),
        has_outdated_kai_operator=bool(
            KAI_SCHEDULER in managed and kai_operator.outdated_pods(facts.cluster, desired.spec)
        ),
        fractioning_tolerations=dig(facts.stack.fractioning_config, "spec.tolerations", [])
        if desired.spec.node_admission and GPU_OPERATOR in managed
        else (),
    )


def _wiring_as_released(spec: Spec, wiring: Wiring, facts: Facts) -> Wiring:
    """Return the settings that follow from the GPU Operator as it is installed, whatever is pending for it."""
    operator = spec.components[GPU_OPERATOR]
    release = facts.release(operator.release, operator.namespace) if operator.managed else None
    if release is None or release.status != "deployed":
        return wiring
    installed = replace(operator, version=release.version, values=release.values)
    return derive(replace(spec, components={**spec.components, GPU_OPERATOR: installed}), wiring.node_image)


def _read_component(component: Component, desired: DesiredState, facts: Facts) -> ComponentState:
    cluster, release = facts.cluster, facts.release(component.release, component.namespace)
    if release:  # It may hold an earlier value of a secret, which drift and Helm's errors would show.
        masking.remember_in(release.values)
    if component.name in ENFORCERS and not desired.spec.needs(component.name):
        return ComponentState(release)
    wanted = desired.component(component.name).prerequisites
    live = (
        cluster.get(cluster.kind_of(item), objects.name(item), objects.namespace(item)) for item in wanted
    )
    return ComponentState(
        release,
        next((install.version for install in facts.installs.get(component.name, [])), None),
        find_drift(cluster, release) if release and release.status == "deployed" else (),
        list(filter(None, live)),
    )


def _read_queue_uses(draft: DraftPlan, facts: Facts) -> Sequence[QueueUse]:
    if teams.needs_uses(draft.desired.spec, draft.steps):
        return [*facts.pods_in_queues, *facts.workloads_in_queues]
    return facts.pods_in_queues if queue_changes.find_moves(draft.desired, draft.state, draft.steps) else ()
