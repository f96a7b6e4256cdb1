"""Deciding what a run must do. This only reads."""

from dataclasses import replace

from aliquot.cluster.effective_spec import resolve_spec
from aliquot.cluster.facts import FRACTIONING_CONFIG_NAME, Facts
from aliquot.cluster.record import ClusterRecord
from aliquot.deploy.plan import consent, kai_operator, pod_security, prerequisites, slicing
from aliquot.deploy.plan.differences import between
from aliquot.deploy.plan.disruptions import find_disruptions
from aliquot.deploy.plan.drift import find_drift
from aliquot.deploy.plan.model import Action, MetadataPatch, Plan, Step
from aliquot.helm.releases import Release
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import (
    ENFORCERS,
    GPU_FRACTIONING,
    GPU_OPERATOR,
    GPU_POOLS,
    KAI_SCHEDULER,
    TENANCY,
    Component,
    Spec,
)
from aliquot.upstream import route
from aliquot.util import objects, versions
from aliquot.values import gpu_pools
from aliquot.values.compose import values_for
from aliquot.values.kai_scheduler import CREATES_DEFAULT_QUEUES
from aliquot.values.wiring import Wiring


def make_plan(declared: Spec, facts: Facts) -> Plan:
    spec, wiring = resolve_spec(declared, facts)
    stored = facts.record or ClusterRecord(spec.name)

    wanted = list(spec.stack)
    if gpu_pools.is_needed(spec) or GPU_POOLS in stored.releases:
        wanted.insert(1, spec.components[GPU_POOLS])
    if spec.queues or TENANCY in stored.releases:
        wanted.append(spec.components[TENANCY])
    steps = {component.name: _step(component, spec, wiring, facts, stored) for component in wanted}
    releases = {name: step.component.place for name, step in steps.items() if step.component.managed}
    for name in ENFORCERS:  # the old enforcer goes last, when nothing relies on it any more
        if name not in steps and spec.components[name].managed and name in stored.releases:
            steps[name] = removal(spec.components[name], stored.releases[name], facts)
            releases[name] = stored.releases[name]

    disruptions = tuple(find_disruptions(spec, wiring, steps, facts))
    return Plan(
        spec=spec,
        wiring=wiring,
        steps=steps,
        disruptions=disruptions,
        restarts_kai_operator=_restarts_kai_operator(spec, steps, facts),
        record=ClusterRecord(
            spec.name, releases, wiring.node_image, stored.spent_consent | consent.spent_by(disruptions)
        ),
        stored_record=facts.record,
    )


def removal(component: Component, place: str, facts: Facts) -> Step:
    """Remove a release from where the record says it is, whatever the inventory calls it now."""
    namespace, _, name = place.partition("/")
    return Step(
        replace(component, namespace=namespace, release=name), Action.REMOVE, facts.release(name, namespace)
    )


def _step(component: Component, spec: Spec, wiring: Wiring, facts: Facts, stored: ClusterRecord) -> Step:
    if not component.managed:
        return Step(component, Action.VERIFY)
    values = values_for(component.name, spec, wiring)
    release = facts.release(component.release, component.namespace)
    step = Step(
        component,
        Action.KEEP,
        release,
        values,
        prerequisites=prerequisites.unmet(facts.cluster, component, spec, values),
        edits=_edits(component, spec, facts),
        adopts=release is not None and stored.releases.get(component.name) != component.place,
    )
    if release is None or not release.was_ever_deployed or release.status == "uninstalling":
        reason = f"revision {release.revision} is {release.status}" if release else ""
        return replace(step, action=Action.INSTALL, changes=between({}, values), reason=reason)

    changes = between(release.values, values)
    step = replace(step, changes=tuple(change for change in changes if change.key != CREATES_DEFAULT_QUEUES))
    step = _with_route(step, release, facts)
    if release.status != "deployed":
        return replace(step, action=Action.UPGRADE, reason=f"revision {release.revision} is {release.status}")
    step = replace(step, drift=find_drift(facts.cluster, release))
    if step.changes or not versions.same(release.version, component.version):
        return replace(step, action=Action.UPGRADE)
    if undone := _undone_hook(component, spec, facts):
        return replace(step, action=Action.UPGRADE, reason=undone)
    return replace(step, action=Action.REPAIR) if step.drift else step


def _edits(component: Component, spec: Spec, facts: Facts) -> tuple[MetadataPatch, ...]:
    if component.name == GPU_POOLS:
        return slicing.edits(spec.pools, facts.nodes, restarts_readers=spec.components[GPU_OPERATOR].managed)
    return (
        pod_security.edits(facts.cluster, pod_security.needed_by(spec)) if component.name == TENANCY else ()
    )


def _with_route(step: Step, release: Release, facts: Facts) -> Step:
    """A revision that failed may have changed nothing, so then the running version is where the route starts."""
    name, wanted = step.component.name, step.component.version
    running = next((install.version for install in facts.installs.get(name, [])), None)
    start = release.version if release.status == "deployed" else running or release.version
    if name == GPU_OPERATOR:
        return replace(step, stops=route.stops(start, wanted))
    return replace(step, reinstalls=name == KAI_SCHEDULER and versions.below(wanted, start))


def _undone_hook(component: Component, spec: Spec, facts: Facts) -> str | None:
    """What a hook writes is in no manifest, and only running Helm again restores it."""
    if component.name == KAI_SCHEDULER and facts.mode is not spec.mode:
        return f"KAI's Config says {facts.mode}" if facts.mode else "KAI's Config is missing"
    if component.name == GPU_FRACTIONING:
        config = facts.cluster.get(kinds.FRACTIONING_CONFIG, FRACTIONING_CONFIG_NAME)
        if config is None or objects.is_deleting(config):
            return "its GpuFractioningConfig is missing"
    return None


def _restarts_kai_operator(spec: Spec, steps: dict[str, Step], facts: Facts) -> bool:
    if steps[KAI_SCHEDULER].action in (Action.VERIFY, Action.INSTALL) or steps[KAI_SCHEDULER].reinstalls:
        return False
    brings_crd = spec.mode is Mode.NV_FRACTIONS and kinds.FRACTIONING_CONFIG.group not in facts.api_groups
    return brings_crd or bool(kai_operator.unaware_pods(facts.cluster, spec))
