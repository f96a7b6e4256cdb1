"""Rules about who manages what. aliquot never fights another manager, and never installs a second copy."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from aliquot.cluster.installs import Install, Manager, synced_by
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan.model import ABSENT, Action, Step
from aliquot.deploy.plan.plan_text import describe_change
from aliquot.deploy.preflight.rule import PreflightContext, rule
from aliquot.inventory.queue_tree import KAI_DEFAULT_QUEUES
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import ENFORCERS, GPU_OPERATOR, KAI_SCHEDULER, OWN_CHARTS, TENANCY, Component
from aliquot.upstream.catalog import TITLES, UPSTREAM
from aliquot.upstream.compatibility import FLOORS
from aliquot.upstream.object_names import NFD, RELEASE_NAME_ANNOTATION
from aliquot.util import objects, versions
from aliquot.util.trees import dig
from aliquot.util.wording import some
from aliquot.values.wiring import CDI_BY_DEFAULT

LONGEST_HELM_OPERATION = timedelta(hours=2)
"""Longer than any --timeout that a person would set, even for a chart with several hooks."""


@rule(waivable=False)
def ownership(case: PreflightContext) -> Iterator[Finding]:
    """A component that aliquot manages has no other manager and no other copy."""
    for component in (each for each in case.spec.stack if each.managed):
        for install in case.facts.installs[component.name]:
            if finding := _conflict(component, install):
                yield finding
        release = case.plan.steps[component.name].release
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
    if install.manager not in (Manager.HELM, Manager.ALIQUOT):
        return Finding(message, f"Set {verify}. `aliquot values` prints the values to give that manager.")
    if (install.namespace, install.owner) == (component.namespace, component.release):
        return None
    return Finding(
        f"{message}, and {component.place} would be a second copy",
        f"Set {variable}_namespace: {install.namespace} and {variable}_release: {install.owner}, or {verify}.",
    )


@rule(waivable=False)
def adoption(case: PreflightContext) -> Iterator[Finding]:
    """A release or a queue that someone installed by hand is taken over only with consent."""
    allowed = case.spec.allow.get("adopt", [])
    level = Level.WARNING if case.check_mode else Level.BLOCKER
    for name, step in case.plan.steps.items():
        is_plain_helm = all(each.manager is Manager.HELM for each in case.facts.installs.get(name, []))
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
    if TENANCY not in case.plan.steps or case.plan.steps[TENANCY].action is Action.KEEP:
        return
    release = case.spec.components[TENANCY].release
    existing = [live for queue in case.spec.queues if (live := case.facts.queues.get(queue.name))]
    foreign = [live for live in existing if objects.annotations(live).get(RELEASE_NAME_ANNOTATION) != release]
    names = {objects.name(live) for live in foreign}
    if not case.facts.installs[KAI_SCHEDULER]:  # its chart is about to create these
        names |= {queue.name for queue in case.spec.queues} & set(KAI_DEFAULT_QUEUES)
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
def verified_component(case: PreflightContext) -> Iterator[Finding]:
    """A component that someone else installs is there, and new enough for the mode."""
    for component in (each for each in case.spec.stack if not each.managed):
        title, installs = TITLES[component.name], case.facts.installs[component.name]
        install = next((each for each in installs if each.namespace == component.namespace), None)
        floor = FLOORS[case.spec.mode].get(component.name)
        if install is None and installs:
            fix = f"Set aliquot_{component.name}_namespace: {installs[0].namespace}."
            yield Finding(f"{title} is in {installs[0].namespace}, not in {component.namespace}", fix)
        elif install is None:
            how = "through OLM, with its ClusterPolicy" if case.spec.platform == "openshift" else "first"
            yield Finding(f"{title} is not installed, and is not aliquot's to install", f"Install it {how}.")
        elif floor and versions.below(install.version, floor) and not _is_old_olm_operator(install, case):
            message = f"{case.spec.mode} needs {title} {floor} or later, but {install.described} runs {install.version}"
            yield Finding(message, "Have its owner upgrade it.")
        elif versions.parse(install.version) not in (None, versions.parse(component.version)):
            yield Finding(
                f"{install.described} runs {title} {install.version}, but {component.version} is pinned",
                f"Set aliquot_{component.name}_version, so that conformance expects what runs.",
                Level.WARNING,
            )


def _is_old_olm_operator(install: Install, case: PreflightContext) -> bool:
    """We never render its chart, so an older line will do unless the mode needs a newer one's toolkit."""
    return install.component == GPU_OPERATOR and FLOORS[case.spec.mode][GPU_OPERATOR] == CDI_BY_DEFAULT


@rule()
def stray_enforcer(case: PreflightContext) -> Iterator[Finding]:
    """No enforcer of another mode stays behind, where it would keep changing pods."""
    for name in ENFORCERS:
        if name not in case.plan.steps:
            for install in case.facts.installs[name]:
                yield Finding(
                    f"the {TITLES[name]}, installed by {install.described}, is not part of {case.spec.mode}",
                    "Have its owner remove it.",
                    Level.WARNING,
                )


@rule()
def second_nfd(case: PreflightContext) -> Iterator[Finding]:
    """The GPU Operator brings its own Node Feature Discovery only where none runs."""
    step = case.plan.steps[GPU_OPERATOR]
    if not step.runs_helm or dig(step.values, "nfd.enabled") is False:
        return
    theirs = {each.namespace for each in case.facts.installs[GPU_OPERATOR]} | {step.component.namespace}
    for daemon_set in case.facts.cluster.list(kinds.DAEMON_SET, metadata_only=True):
        if (
            # Source: kubernetes-sigs/node-feature-discovery@v0.18.3 deployment/base/worker-daemonset/worker-daemonset.yaml
            objects.name(daemon_set).endswith((f"{NFD}-worker", "nfd-worker"))
            and objects.namespace(daemon_set) not in theirs
        ):
            yield Finding(
                f"Node Feature Discovery already runs as {objects.full_name(daemon_set)}",
                "Set aliquot_gpu_operator_values: {nfd: {enabled: false}}.",
            )


@rule(waivable=False)
def stuck_release(case: PreflightContext) -> Iterator[Finding]:
    """No Helm operation of someone else's may still be running on a release."""
    for step in case.plan.steps.values():
        if step.action is not Action.VERIFY:
            yield from busy_release(step, case.lock, case.spec.allow.get("recover", []))


def busy_release(step: Step, lock: Lock, allowed: list[str]) -> Iterator[Finding]:
    release = step.release
    if release is None or not release.is_busy:
        return
    token = f"{release.name}/{release.revision}"
    is_dead = (
        lock.noted_revision(step.component.name) == release.revision
        or datetime.now(UTC) - release.last_written > LONGEST_HELM_OPERATION
        or token in allowed
    )
    if not is_dead:
        yield Finding(
            f"the release {step.component.place} has been {release.status} since {release.last_written:%Y-%m-%d %H:%M} "
            "UTC, and someone's Helm may still be running",
            f"Wait for it. If it has died, add aliquot_allow: {{recover: [{token}]}}.",
        )
