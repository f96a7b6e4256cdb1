"""Finds what a run would do to tenants: which nodes restart their driver, which pods die or lose their cap."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from aliquot.cluster import nodes, pods
from aliquot.deploy.plan import driver_holds, queue_changes, restart_proofs, slicing, teams
from aliquot.deploy.plan.consent import digest
from aliquot.deploy.plan.consequences import (
    AFTER_A_MODE_CHANGE,
    WHILE_AN_ENFORCER_CHANGES,
    WHILE_FRACTIONING_AWAITS_THE_DRIVER,
    WHILE_KAI_IS_AWAY,
    same_driver_restart,
)
from aliquot.deploy.plan.differences import between, departures
from aliquot.deploy.plan.model import ABSENT, Action, Disruption, Step
from aliquot.deploy.plan.state import ClusterState, DesiredState, Tenants
from aliquot.helm.releases import Release
from aliquot.model.modes import Mode
from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, KAI_SCHEDULER, TENANCY
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.dra import OPERATOR_EVICTS_DRA_PODS
from aliquot.upstream.object_names import VERSION_LABEL
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig, unflatten
from aliquot.util.wording import count, some

MOST_NAMES = 25

_OF_EVERY_OPERAND = "daemonsets."
_DRIVER_POD_SETTINGS = ("driver.", _OF_EVERY_OPERAND, "hostPaths.", "sandboxWorkloads.")
_AUTO_UPGRADE = "driver.upgradePolicy.autoUpgrade"
_DRIVER_KINDS = {"ClusterPolicy": "", "NVIDIADriver": "driver."}
"""For each kind that configures the driver, the prefix of its spec in the chart's values."""
_DRIVER_SIDECARS = ("gds", "gdrcopy")
_NOT_IN_THE_DRIVER_POD = ("driver.upgradePolicy.", "daemonsets.updateStrategy", "daemonsets.rollingUpdate.")


def is_pinned(pod: Tree) -> bool:
    """Return whether the pod would come back to its node after an eviction."""
    return dig(pods.controller(pod), "kind") in ("DaemonSet", "Node")


def is_evicted(pod: Tree) -> bool:
    """Return whether a restart of its node's driver evicts the pod."""
    return (
        (pods.is_fraction(pod) or pods.requests_gpus(pod)) and not is_pinned(pod) and not pods.has_ended(pod)
    )


def may_reach_gpu_pods(desired: DesiredState, state: ClusterState, steps: Mapping[str, Step]) -> bool:
    """Return whether `find_disruptions` needs the cluster's GPU pods to judge these steps."""
    return (
        any(step.has_work for name, step in steps.items() if name not in (KAI_SCHEDULER, TENANCY))
        or state.mode not in (None, desired.spec.mode)
        or any(map(driver_holds.is_held, state.nodes))
    )


def evicts_dra_pods(desired: DesiredState, state: ClusterState, steps: Mapping[str, Step]) -> bool:
    """Return whether these steps restart the driver under a GPU Operator that evicts the pods with DRA claims."""
    step = steps.get(GPU_OPERATOR)
    return (
        step is not None
        and any(_driver_restart(desired, state, step, Tenants()))
        and any(
            not versions.below(each, OPERATOR_EVICTS_DRA_PODS)
            for each in (*step.stops, step.component.version)
        )
    )


def find_disruptions(
    desired: DesiredState, state: ClusterState, steps: Mapping[str, Step], tenants: Tenants
) -> Iterator[Disruption]:
    """Yield everything that these steps would do to tenants."""
    if GPU_OPERATOR in steps:
        yield from _driver_restart(desired, state, steps[GPU_OPERATOR], tenants)
    mode_change = list(_mode_change(desired, state, steps, tenants))
    if enforcer := steps.get(desired.spec.mode.enforcer or ""):
        yield from _enforcer_restart(enforcer, tenants, is_named_already=bool(mode_change))
    if KAI_SCHEDULER in steps:
        yield from _kai_downgrade(steps[KAI_SCHEDULER])
    yield from mode_change
    yield from slicing.disruptions(desired.spec, state, steps, tenants)
    yield from queue_changes.disruptions(queue_changes.find_moves(desired, state, steps), state, tenants)
    yield from teams.disruptions(desired.spec, state, steps, tenants)


def restarting_nodes(every_node: Iterable[Tree]) -> set[str]:
    """Return the nodes whose driver restarts. One that a person has told the GPU Operator to skip keeps it."""
    return {
        objects.name(node)
        for node in every_node
        if nodes.has_operator_driver(node) and not driver_holds.is_skipped_by_user(node)
    }


def tenants_on(node_names: set[str], gpu_pods: Iterable[Tree]) -> list[Tree]:
    """Return the tenants that a driver restart evicts from these nodes."""
    return [
        pod
        for pod in gpu_pods
        if dig(pod, "spec.nodeName") in node_names and is_evicted(pod) and not pods.is_reservation(pod)
    ]


def _driver_restart(
    desired: DesiredState, state: ClusterState, step: Step, tenants: Tenants
) -> Iterator[Disruption]:
    policy = state.cluster_policy
    if policy is None or step.release is None or not step.release.was_ever_deployed:
        return
    if not desired.wiring.operator_driver and not dig(policy, "spec.driver.enabled", True):
        return
    is_in_the_pod = _driver_pod_test(step, policy)
    drifted = {key: live for key, live in _driver_drift(step) if is_in_the_pod(key)}
    causes = sorted({*filter(is_in_the_pod, _changed_settings(step, step.release, policy)), *drifted})
    if _resumes_upgrades(step, policy):
        causes.insert(0, "paused driver upgrades resume")
        drifted[_AUTO_UPGRADE] = False
    running = objects.labels(policy).get(VERSION_LABEL, step.release.version)
    keeps_driver = all(cause.startswith(_OF_EVERY_OPERAND) for cause in causes)
    if step.runs_helm and not versions.same(running, step.component.version):
        causes.insert(0, f"the chart goes to {step.component.version}")
    reason, is_certain = "", True
    if causes and keeps_driver:
        reason, is_certain = same_driver_restart(desired.spec.driver_version, running, step.component.version)
    affected = restarting_nodes(state.nodes)
    if not causes and (
        held := [node for node in state.nodes if driver_holds.is_held(node) and objects.holds(node, "Ready")]
    ):
        causes = [restart_proofs.RESUMED]
        outdated = [node for node in held if driver_holds.state_of(node) != driver_holds.DONE]
        affected = set(map(objects.name, outdated or list(filter(driver_holds.owes_proof, held)) or held))
    if causes and affected:
        evicted = tenants_on(affected, tenants.gpu_pods)
        named_apart = {
            "of those, with no controller to replace them": [
                pod for pod in evicted if not pods.controller(pod)
            ],
            "of those, with an emptyDir that is lost": list(filter(_has_scratch_volume, evicted)),
            "pods with a DRA claim, which the GPU Operator evicts": [
                pod
                for pod in tenants.dra_pods
                if dig(pod, "spec.nodeName") in affected and not is_pinned(pod)
            ],
        }
        again = f", {len(step.stops) + 1} times over" if step.stops else ""
        proofs = restart_proofs.decide(desired.spec, state, causes)
        yield Disruption(
            "driver_restart",
            desired.spec.driver_version,
            digest(
                step.component.version, step.values, drifted and (drifted, policy["metadata"]["generation"])
            ),
            f"The driver {'restarts' if is_certain else 'may restart'} on {count(len(affected), 'node')}, one after "
            f"another{again} ({some(causes, 4)}). {reason}".rstrip(),
            (
                f"nodes: {some(affected, MOST_NAMES)}",
                _name_pods(
                    "GPU pods to be evicted" if is_certain else "GPU pods that may be evicted", evicted
                ),
                *(_name_pods(title, found) for title, found in named_apart.items() if found),
                *[f"NvFractions: {WHILE_FRACTIONING_AWAITS_THE_DRIVER}"] * (state.mode is Mode.NV_FRACTIONS),
                *restart_proofs.describe(proofs, state),
            ),
            proofs,
        )


def _has_scratch_volume(pod: Tree) -> bool:
    return any("emptyDir" in volume for volume in dig(pod, "spec.volumes", []))


def _changed_settings(step: Step, release: Release, policy: Tree) -> Iterator[str]:
    """Yield the keys of the values that change the live ClusterPolicy, whose spec has the same keys."""
    # A revision that failed holds values which may never have been applied.
    suspects = step.changes if release.status == "deployed" else (*step.changes, *between({}, step.values))
    for change in suspects:
        if change.after is ABSENT or any(departures(policy["spec"], unflatten({change.path: change.after}))):
            yield change.key


def _driver_drift(step: Step) -> Iterator[tuple[str, object]]:
    """Yield each drifted setting as the key of its Helm value, and its live value."""
    for drift in step.drift:
        if (prefix := _DRIVER_KINDS.get(drift.declared["kind"])) is not None:
            if not drift.changes:
                yield f"driver.{drift.declared['kind']}", None
            for change in drift.changes:
                if change.path[0] == "spec":
                    yield prefix + change.key.removeprefix("spec."), repr(change.before)


def _driver_pod_test(step: Step, policy: Tree) -> Callable[[str], bool]:
    """Return a test of whether the Helm value with a given key ends up in the driver's pod."""
    in_the_pod = _DRIVER_POD_SETTINGS + tuple(
        f"{sidecar}."
        for sidecar in _DRIVER_SIDECARS
        if dig(step.values, f"{sidecar}.enabled") or dig(policy, f"spec.{sidecar}.enabled")
    )
    return lambda key: key.startswith(in_the_pod) and not key.startswith(_NOT_IN_THE_DRIVER_POD)


def _resumes_upgrades(step: Step, policy: Tree) -> bool:
    """Return whether the step turns paused driver upgrades back on, which lets their evictions go on."""
    is_paused = dig(policy, f"spec.{_AUTO_UPGRADE}") is False
    return is_paused and step.action is not Action.KEEP and dig(step.values, _AUTO_UPGRADE) is not False


def _enforcer_restart(step: Step, tenants: Tenants, *, is_named_already: bool) -> Iterator[Disruption]:
    name = step.component.name
    if step.action is Action.UPGRADE or any(drift.changes for drift in step.drift):
        summary = f"The {TITLES[name]} changes: {WHILE_AN_ENFORCER_CHANGES[name]}."
    elif (
        step.action is Action.INSTALL
        and name == GPU_FRACTIONING
        and tenants.fraction_pods
        and not is_named_already
    ):
        summary = f"The {TITLES[name]} is installed: {AFTER_A_MODE_CHANGE[Mode.NV_FRACTIONS]}."
    else:
        return
    version = str(step.component.version)
    details = (_name_pods("fraction pods", tenants.fraction_pods),)
    drifted = [(change.key, repr(change.before)) for drift in step.drift for change in drift.changes]
    yield Disruption("enforcer_restart", version, digest(version, step.values, drifted), summary, details)


def _kai_downgrade(step: Step) -> Iterator[Disruption]:
    if step.reinstalls:
        version = str(step.component.version)
        summary = f"KAI goes back to {version} by uninstall and install: {WHILE_KAI_IS_AWAY}."
        yield Disruption("kai_downgrade", version, digest(version, step.values), summary)


def _mode_change(
    desired: DesiredState, state: ClusterState, steps: Mapping[str, Step], tenants: Tenants
) -> Iterator[Disruption]:
    spec = desired.spec
    leaving = [name for name, step in steps.items() if step.action is Action.REMOVE]
    # The fractioning daemons act on running pods from the moment that they are installed.
    begins = GPU_FRACTIONING in steps and steps[GPU_FRACTIONING].action is Action.INSTALL
    if state.mode not in (None, spec.mode) and (begins or KAI_SCHEDULER in steps):
        summary = f"The mode changes from {state.mode} to {spec.mode}"
    elif leaving:
        summary = f"The {TITLES[leaving[0]]} is removed, which ends the change to {spec.mode},"
    else:
        return
    if tenants.fraction_pods:
        yield Disruption(
            "mode_change",
            spec.mode.value,
            digest(spec.mode),
            f"{summary} while fraction pods exist. aliquot deletes none of them, but pending ones may never start, and "
            f"{AFTER_A_MODE_CHANGE[spec.mode]}.",
            (_name_pods("fraction pods", tenants.fraction_pods),),
        )


def _name_pods(title: str, affected: Iterable[Tree]) -> str:
    return f"{title}: {some(map(objects.full_name, affected), MOST_NAMES) or 'none'}"
