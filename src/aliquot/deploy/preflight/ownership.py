"""These rules are about who manages what. aliquot never fights another manager, and never installs a second copy."""

from collections.abc import Iterator
from datetime import timedelta

from aliquot.cluster.installs import Install, Manager, is_pinned_tag, synced_by
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan.model import ABSENT, SHARING_MODE, Action
from aliquot.deploy.plan.plan_text import describe_change
from aliquot.deploy.preflight.rule import PreflightContext, rule
from aliquot.helm.releases import Release
from aliquot.inventory.queue_tree import KAI_DEFAULT_QUEUES
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import ENFORCERS, GPU_OPERATOR, KAI_SCHEDULER, OWN_CHARTS, TENANCY, Component
from aliquot.upstream.catalog import TITLES, UPSTREAM
from aliquot.upstream.chart_objects import NFD_WORKER_SUFFIXES
from aliquot.upstream.compatibility import MINIMUM_VERSIONS
from aliquot.upstream.object_names import RELEASE_NAME_ANNOTATION
from aliquot.upstream.thresholds import OPERATOR_CDI_BY_DEFAULT
from aliquot.util import objects, versions
from aliquot.util.trees import dig
from aliquot.util.wording import some

_PLAIN_HELM = (Manager.HELM, Manager.ALIQUOT)
LONGEST_HELM_OPERATION = timedelta(hours=2)
"""This is longer than any --timeout that a person would set, even for a chart with several hooks."""


@rule(waivable=False)
def ownership(context: PreflightContext) -> Iterator[Finding]:
    """A component that aliquot manages has no other manager and no other copy."""
    for component in (each for each in context.own_components if each.managed):
        for install in context.facts.installs[component.name]:
            if finding := _conflict(component, install):
                yield finding
        release = context.plan.step(component.name).release
        if release and release.chart != UPSTREAM[component.name].chart_name:
            yield Finding(
                f"the release {component.place} is of another chart, {release.chart}",
                f"Choose another aliquot_{component.name}_release, or set aliquot_{component.name}_ownership: verify.",
            )


def _conflict(component: Component, install: Install) -> Finding | None:
    variable = f"aliquot_{component.name}"
    verify = f"{variable}_ownership: verify"
    if install.namespace != component.namespace:
        verify += f" and {variable}_namespace: {install.namespace}"
    message = f"{TITLES[component.name]} is already installed by {install.described}"
    if install.manager not in _PLAIN_HELM:
        return Finding(message, f"Set {verify}. `aliquot values` prints the values to give that manager.")
    if (install.namespace, install.owner) == (component.namespace, component.release):
        return None
    return Finding(
        f"{message}, and {component.place} would be a second copy",
        f"Set {variable}_namespace: {install.namespace} and {variable}_release: {install.owner}, or {verify}.",
    )


@rule(waivable=False)
def adoption(context: PreflightContext) -> Iterator[Finding]:
    """A release or a queue that someone installed by hand is taken over only with consent."""
    allowed = context.spec.allow.get("adopt", [])
    level = context.blocker_in_real_run
    for name, step in context.plan.steps.items():
        is_plain_helm = all(each.manager in _PLAIN_HELM for each in context.facts.installs.get(name, []))
        if step.adopts and is_plain_helm and name not in OWN_CHARTS and name not in allowed:
            lost = tuple(describe_change(change) for change in step.changes if change.before is not ABSENT)
            yield Finding(
                f"the release {step.component.place} was not installed by aliquot. Adopting it would lose "
                + ("these of its values" if lost else "none of its values"),
                f"Copy what you need to aliquot_{name}_values, then add aliquot_allow: {{adopt: [{name}]}}. "
                f"Or set aliquot_{name}_ownership: verify.",
                level,
                details=lost,
            )
    if TENANCY not in context.plan.steps or context.plan.step(TENANCY).action is Action.KEEP:
        return
    release = context.spec.components[TENANCY].release
    existing = [live for queue in context.spec.queues if (live := context.facts.queues.get(queue.name))]
    foreign = [live for live in existing if objects.annotations(live).get(RELEASE_NAME_ANNOTATION) != release]
    names = {objects.name(live) for live in foreign}
    if not context.facts.installs[KAI_SCHEDULER]:  # KAI's chart is about to create these.
        names |= {queue.name for queue in context.spec.queues} & set(KAI_DEFAULT_QUEUES)
    if synced := [objects.name(live) for live in existing if synced_by(live)]:
        yield Finding(
            f"Argo CD or Flux manages the queues {some(synced)}",
            "Remove them from the inventory, or from Git.",
        )
    elif names and "queues" not in allowed:
        yield Finding(
            f"the queues {some(names)} were not created by aliquot, and would be overwritten",
            "Add aliquot_allow: {adopt: [queues]}, or remove them from the inventory.",
            level,
        )


@rule()
def verified_component(context: PreflightContext) -> Iterator[Finding]:
    """A component that someone else installs is there, and new enough for the mode."""
    for component in (each for each in context.own_components if not each.managed):
        title, installs = TITLES[component.name], context.facts.installs[component.name]
        install = next((each for each in installs if each.namespace == component.namespace), None)
        floor = MINIMUM_VERSIONS[context.spec.mode].get(component.name)
        if install is None and installs:
            next_step = f"Set aliquot_{component.name}_namespace: {installs[0].namespace}."
            yield Finding(f"{title} is in {installs[0].namespace}, not in {component.namespace}", next_step)
        elif install is None:
            how = "through OLM, with its ClusterPolicy" if context.spec.platform == "openshift" else "first"
            yield Finding(
                f"{title} is not installed, and the inventory says that someone else installs it",
                f"Install it {how}.",
            )
        elif floor and versions.below(install.version, floor) and not _is_old_olm_operator(install, context):
            seen = f"{install.described} runs {install.version}"
            yield Finding(
                f"{context.spec.mode} needs {title} {floor} or later, but {seen}",
                "Have its owner upgrade it.",
            )
        elif versions.parse(install.version) and not is_pinned_tag(install.version or "", component):
            yield Finding(
                f"{install.described} runs {title} {install.version}, but {component.version} is pinned",
                f"Set aliquot_{component.name}_version, so that the conformance suite expects the version that runs.",
                Level.WARNING,
            )


def _is_old_olm_operator(install: Install, context: PreflightContext) -> bool:
    """Return whether someone else's GPU Operator may be older than ours, as the mode needs no newer toolkit."""
    return (
        install.component == GPU_OPERATOR
        and MINIMUM_VERSIONS[context.spec.mode][GPU_OPERATOR] == OPERATOR_CDI_BY_DEFAULT
    )


@rule(roles=[SHARING_MODE])
def stray_enforcer(context: PreflightContext) -> Iterator[Finding]:
    """No enforcer of another sharing mode stays installed, since it would keep changing pods."""
    for name in ENFORCERS:
        if name not in context.plan.steps:
            for install in context.facts.installs[name]:
                yield Finding(
                    f"the {TITLES[name]}, installed by {install.described}, is not part of {context.spec.mode}",
                    "Have its owner remove it.",
                    Level.WARNING,
                )


@rule()
def second_nfd(context: PreflightContext) -> Iterator[Finding]:
    """The GPU Operator brings its own Node Feature Discovery only where none runs."""
    step = context.plan.step(GPU_OPERATOR)
    if not step.runs_helm or dig(step.values, "nfd.enabled") is False:
        return
    theirs = {each.namespace for each in context.facts.installs[GPU_OPERATOR]} | {step.component.namespace}
    for daemon_set in context.facts.cluster.list(kinds.DAEMON_SET, metadata_only=True):
        if (
            objects.name(daemon_set).endswith(NFD_WORKER_SUFFIXES)
            and objects.namespace(daemon_set) not in theirs
        ):
            yield Finding(
                f"Node Feature Discovery already runs as {objects.full_name(daemon_set)}",
                "Set aliquot_gpu_operator_values: {nfd: {enabled: false}}.",
            )


@rule(waivable=False)
def stuck_release(context: PreflightContext) -> Iterator[Finding]:
    """No release has an unfinished Helm operation that someone else may still be running."""
    for name, step in context.plan.steps.items():
        yield from busy_release(name, step.release, context.lock, context.spec.allow.get("recover", []))


def busy_release(
    component: str, release: Release | None, lock: Lock, allowed: list[str]
) -> Iterator[Finding]:
    """Yield a finding if a Helm operation on the release has begun, and is not known to have died."""
    if release is None or not release.is_busy:
        return
    token = f"{release.name}/{release.revision}"
    is_dead = (
        lock.noted_revision(component) == release.revision
        or lock.now() - release.last_written > LONGEST_HELM_OPERATION
        or token in allowed
    )
    if not is_dead:
        yield Finding(
            f"the release {release.namespace}/{release.name} has been {release.status} since "
            f"{release.last_written:%Y-%m-%d %H:%M} UTC, and someone's Helm may still be running",
            f"Wait for it. If it has died, add aliquot_allow: {{recover: [{token}]}}.",
        )
