"""Deciding what a run must do. This only reads."""

from collections import Counter
from dataclasses import replace

from aliquot import nodes, objects, route, versions
from aliquot.deploy import consent, kai_operator, pod_security, prerequisites, slicing
from aliquot.deploy.differences import between
from aliquot.deploy.disruptions import find_disruptions
from aliquot.deploy.drift import find_drift
from aliquot.deploy.plan import Action, Edit, Plan, Step
from aliquot.facts import FRACTIONING_CONFIG_NAME, Facts
from aliquot.helm.releases import Release
from aliquot.kube import kinds
from aliquot.modes import Mode
from aliquot.platforms import image_of
from aliquot.record import Record
from aliquot.spec import (
    ENFORCERS,
    GPU_FRACTIONING,
    GPU_OPERATOR,
    GPU_POOLS,
    KAI_SCHEDULER,
    TENANCY,
    Component,
    Spec,
)
from aliquot.values import gpu_pools
from aliquot.values.compose import values_for
from aliquot.values.kai_scheduler import CREATES_DEFAULT_QUEUES
from aliquot.wiring import Wiring, derive, on_platform


def settle(declared: Spec, facts: Facts) -> tuple[Spec, Wiring]:
    """The Spec on the cluster's platform, and the settings that follow from its nodes."""
    spec = on_platform(declared, facts.platform if declared.platform == "auto" else declared.platform)
    live_version = next((install.version for install in facts.installs[GPU_OPERATOR]), None)
    return spec, derive(spec, _node_image(spec, facts), facts.cluster_policy, live_version)


def make_plan(declared: Spec, facts: Facts) -> Plan:
    spec, wiring = settle(declared, facts)
    stored = facts.record or Record(spec.name)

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
        record=Record(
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


def _node_image(spec: Spec, facts: Facts) -> str:
    """With no GPU node to look at, the last one seen decides, so that scaling to zero changes no value."""
    if spec.node_image != "auto":
        return spec.node_image
    images = Counter(image_of(node) for node in facts.nodes if nodes.pool_of(node, spec.pools))
    remembered = facts.record.node_image if facts.record else None
    if remembered and (remembered in images or not images):
        return remembered
    images = images or Counter(map(image_of, facts.nodes))
    return images.most_common(1)[0][0] if images else "standard"


def _step(component: Component, spec: Spec, wiring: Wiring, facts: Facts, stored: Record) -> Step:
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


def _edits(component: Component, spec: Spec, facts: Facts) -> tuple[Edit, ...]:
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
