"""Works out a Plan from the desired state and the cluster's state."""

from collections.abc import Mapping
from dataclasses import replace

from aliquot.cluster.record import AdmissionRecord, ClusterRecord
from aliquot.deploy.plan import consent, pod_security, prerequisites, slicing, teams
from aliquot.deploy.plan.differences import between
from aliquot.deploy.plan.disruptions import find_disruptions
from aliquot.deploy.plan.model import SHARING_MODE, Action, MetadataPatch, Plan, Step
from aliquot.deploy.plan.state import ClusterState, ComponentState, DesiredState, Tenants
from aliquot.model.modes import Mode
from aliquot.model.spec import (
    ENFORCERS,
    GPU_FRACTIONING,
    GPU_OPERATOR,
    GPU_POOLS,
    HAMI_ISOLATOR,
    KAI_SCHEDULER,
    TENANCY,
    Component,
    Spec,
)
from aliquot.upstream import route
from aliquot.util import versions
from aliquot.values import gpu_pools, tenancy
from aliquot.values.kai_scheduler import CREATES_DEFAULT_QUEUES


def planned_components(desired: DesiredState, record: ClusterRecord | None) -> list[Component]:
    """Return the components that get a step, in order: the wanted ones, and then the enforcer of an old mode."""
    spec, recorded = desired.spec, record.releases if record else {}
    old_enforcers = [
        placed_at(spec.components[name], recorded[name])
        for name in ENFORCERS
        if SHARING_MODE in desired.roles and name in recorded
        if spec.components[name].managed and not spec.needs(name)
    ]
    return [
        spec.components[name] for name in desired.roles if _is_wanted(name, spec, recorded)
    ] + old_enforcers


def placed_at(component: Component, place: str) -> Component:
    """Return the component with the namespace/release that the record gives, whatever the inventory says now."""
    namespace, _, release = place.partition("/")
    return replace(component, namespace=namespace, release=release)


def plan_steps(desired: DesiredState, state: ClusterState) -> dict[str, Step]:
    """Return the step of each component that the run's roles look after."""
    steps = {each.name: _step(each, desired, state) for each in planned_components(desired, state.record)}
    # Edits belong to the last role that can make them. An earlier role that needs them makes them sooner.
    for owners, edits in (
        ((GPU_POOLS, GPU_OPERATOR), _node_edits(desired, state, steps)),
        ((TENANCY, HAMI_ISOLATOR), _namespace_edits(desired, state)),
    ):
        if owner := next((name for name in owners if name in steps), None):
            steps[owner] = replace(steps[owner], edits=edits)
    if TENANCY in steps:
        steps[TENANCY] = teams.with_removals(steps[TENANCY], desired.spec, state)
    return steps


def plan_run(desired: DesiredState, state: ClusterState, steps: dict[str, Step], tenants: Tenants) -> Plan:
    """Return the whole plan: the steps, what they do to tenants, and the record that they leave."""
    disruptions = tuple(find_disruptions(desired, state, steps, tenants))
    stored = state.record or ClusterRecord(desired.spec.name)
    record = ClusterRecord(
        desired.spec.name,
        _recorded_releases(desired, stored, steps),
        desired.wiring.node_image if GPU_OPERATOR in desired.roles else stored.node_image,
        stored.spent_consent | consent.spent_by(disruptions),
        AdmissionRecord.settled(desired.spec, state.record)
        if GPU_POOLS in desired.roles
        else AdmissionRecord.moving(desired.spec, state.record),
    )
    restarts = _restarts_kai_operator(desired, state, steps)
    return Plan(
        desired.spec, desired.wiring, steps, disruptions, restarts, record, state.record, desired.roles
    )


def _is_wanted(name: str, spec: Spec, recorded: Mapping[str, str]) -> bool:
    """Return whether a component belongs on the cluster. A release of our own charts stays once it is there."""
    if name in (GPU_POOLS, TENANCY):
        return name in recorded or (tenancy if name == TENANCY else gpu_pools).is_needed(spec)
    return spec.needs(name)


def _recorded_releases(
    desired: DesiredState, stored: ClusterRecord, steps: Mapping[str, Step]
) -> dict[str, str]:
    """Return the releases that the record will list. The entries of other roles stay as they are."""
    components = desired.spec.components
    kept = {
        name: place
        for name, place in stored.releases.items()
        if name not in desired.roles or components[name].managed
    }
    return kept | {name: step.component.place for name, step in steps.items() if step.component.managed}


def _step(component: Component, desired: DesiredState, state: ClusterState) -> Step:
    if not component.managed:
        return Step(component, Action.VERIFY)
    live = state.components.get(component.name, ComponentState())
    release = live.release
    if component.name in ENFORCERS and not desired.spec.needs(component.name):
        return Step(component, Action.REMOVE, release)
    wanted = desired.component(component.name)
    values = wanted.values
    is_recorded = state.record is not None and state.record.releases.get(component.name) == component.place
    step = Step(
        component,
        Action.KEEP,
        release,
        values,
        prerequisites=prerequisites.unmet(wanted.prerequisites, live.prerequisites),
        adopts=release is not None and not is_recorded,
    )
    status = f"revision {release.revision} is {release.status}" if release else ""
    if release is None or not release.was_ever_deployed or release.status == "uninstalling":
        return replace(step, action=Action.INSTALL, changes=between({}, values), reason=status)

    # A revision that failed may have changed nothing, so the way then starts at the version that runs.
    start = release.version if release.status == "deployed" else live.running_version or release.version
    step = replace(
        step,
        changes=tuple(each for each in between(release.values, values) if each.key != CREATES_DEFAULT_QUEUES),
        drift=live.drift,
        stops=route.stops(start, component.version) if component.name == GPU_OPERATOR else (),
        reinstalls=component.name == KAI_SCHEDULER and versions.below(component.version, start),
    )
    if release.status != "deployed":
        return replace(step, action=Action.UPGRADE, reason=status)
    if step.changes or not versions.same(release.version, component.version):
        return replace(step, action=Action.UPGRADE)
    if undone := _undone_hook(component.name, desired.spec, state):
        return replace(step, action=Action.UPGRADE, reason=undone)
    return replace(step, action=Action.REPAIR) if step.drift else step


def _undone_hook(component: str, spec: Spec, state: ClusterState) -> str | None:
    """Say what a chart's hook wrote and someone has undone. It is in no manifest, so only Helm can restore it."""
    if component == KAI_SCHEDULER and state.mode is not spec.mode:
        return f"KAI's Config says {state.mode}" if state.mode else "KAI's Config is missing"
    if component == GPU_FRACTIONING and not state.has_fractioning_config:
        return "its GpuFractioningConfig is missing"
    return None


def _node_edits(
    desired: DesiredState, state: ClusterState, steps: Mapping[str, Step]
) -> tuple[MetadataPatch, ...]:
    """Return the changes to the nodes' time-slicing labels. They must follow a change to the profiles at once."""
    operator = steps.get(GPU_OPERATOR)
    changes_profiles = operator is not None and any(
        each.path[0] == "devicePlugin" for each in operator.changes
    )
    has_pools = _is_wanted(GPU_POOLS, desired.spec, state.record.releases if state.record else {})
    if GPU_POOLS in steps or (has_pools and changes_profiles):
        is_ours = operator is not None and operator.component.managed
        return slicing.edits(desired.spec.pools, state.nodes, restarts_readers=is_ours)
    return ()


def _namespace_edits(desired: DesiredState, state: ClusterState) -> tuple[MetadataPatch, ...]:
    """Return the changes to the Pod Security levels of the teams' namespaces."""
    needed = pod_security.needed_by(desired.spec)
    changes_mode = KAI_SCHEDULER in desired.roles or (needed and HAMI_ISOLATOR in desired.roles)
    is_hami_pending = state.mode and (state.mode is Mode.HAMI_CORE) != (desired.spec.mode is Mode.HAMI_CORE)
    if is_hami_pending and not changes_mode:
        # The levels suit the mode that runs until another role changes it.
        return ()
    edits = pod_security.edits(state.namespaces, needed)
    return edits if TENANCY in desired.roles else tuple(filter(pod_security.raises, edits))


def _restarts_kai_operator(desired: DesiredState, state: ClusterState, steps: Mapping[str, Step]) -> bool:
    kai = steps.get(KAI_SCHEDULER)
    if kai is None or kai.action in (Action.VERIFY, Action.INSTALL) or kai.reinstalls:
        return False
    brings_crd = desired.spec.mode is Mode.NV_FRACTIONS and not state.has_fractioning_crd
    return brings_crd or state.has_outdated_kai_operator
