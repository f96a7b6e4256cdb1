"""What a run would do to tenants: which nodes restart their driver, which pods die or lose their cap."""

from collections.abc import Callable, Iterable, Iterator

from aliquot import nodes, objects, pods, versions
from aliquot.catalog import TITLES
from aliquot.deploy import queue_changes, slicing
from aliquot.deploy.consent import digest
from aliquot.deploy.differences import between, departures
from aliquot.deploy.plan import ABSENT, Action, Disruption, Step
from aliquot.facts import Facts
from aliquot.helm.releases import Release
from aliquot.modes import Mode
from aliquot.spec import ENFORCERS, GPU_FRACTIONING, GPU_OPERATOR, HAMI_ISOLATOR, Spec
from aliquot.trees import Tree, dig, unflatten
from aliquot.wiring import Wiring
from aliquot.wording import count, some

MOST_NAMES = 25

_DRIVER_POD_SETTINGS = ("driver.", "daemonsets.", "hostPaths.", "sandboxWorkloads.")
_AUTO_UPGRADE = "driver.upgradePolicy.autoUpgrade"
_DRIVER_KINDS = {"ClusterPolicy": "", "NVIDIADriver": "driver."}
"""Where each kind's spec sits in the values."""
_DRIVER_SIDECARS = ("gds", "gdrcopy")
_NOT_IN_THE_DRIVER_POD = ("driver.upgradePolicy.", "daemonsets.updateStrategy", "daemonsets.rollingUpdate.")

_WHILE_AN_ENFORCER_CHANGES = {
    GPU_FRACTIONING: "its daemons restart on all nodes at once. Containers that start meanwhile get no limit, "
    "and are stopped when the daemons return; sm-sharing pods lose their MPS server",
    HAMI_ISOLATOR: "its library is overwritten under running pods, and pods admitted while its webhook "
    "restarts get no limit",
}
_AFTER_A_MODE_CHANGE = {
    Mode.DISABLED: "KAI will refuse every update to them, finalizer removal included",
    Mode.NV_FRACTIONS: "the fractioning daemons stop running containers that carry a memory request but have no cap",
    Mode.HAMI_CORE: "only new pods get HAMi's cap; a container that restarts may lose its cap or its GPU",
    Mode.NON_MEMORY_ENFORCED: "a container that restarts may lose its cap or its GPU",
}


def find_disruptions(
    spec: Spec, wiring: Wiring, steps: dict[str, Step], facts: Facts
) -> Iterator[Disruption]:
    yield from _driver_restart(spec, wiring, steps[GPU_OPERATOR], facts)
    mode_change = list(_mode_change(spec, steps, facts))
    if spec.mode.enforcer:
        yield from _enforcer_restart(steps[spec.mode.enforcer], facts, is_named_already=bool(mode_change))
    yield from mode_change
    yield from slicing.disruptions(spec, steps, facts)
    yield from queue_changes.disruptions(spec, steps, facts)


def restarting_nodes(facts: Facts) -> set[str]:
    """The nodes whose driver the GPU Operator runs, or is about to."""
    return {
        objects.name(node)
        for node in facts.nodes
        if nodes.is_gpu_node(node) and not nodes.has_host_driver(node)
    }


def tenants_on(node_names: set[str], facts: Facts) -> list[Tree]:
    return [
        pod
        for pod in facts.gpu_pods
        if dig(pod, "spec.nodeName") in node_names and not pods.is_reservation(pod)
    ]


def _driver_restart(spec: Spec, wiring: Wiring, step: Step, facts: Facts) -> Iterator[Disruption]:
    policy = facts.cluster_policy
    if policy is None or step.release is None or not step.release.was_ever_deployed:
        return
    if not wiring.operator_driver and not dig(policy, "spec.driver.enabled", True):
        return
    is_in_the_pod = _driver_pod_test(step, policy)
    drifted = {key: live for key, live in _driver_drift(step) if is_in_the_pod(key)}
    causes = sorted({*filter(is_in_the_pod, _changed_settings(step, step.release, policy)), *drifted})
    if _resumes_upgrades(step, policy):
        causes.insert(0, "paused driver upgrades resume")
        drifted[_AUTO_UPGRADE] = False
    running = objects.labels(policy).get("app.kubernetes.io/version", step.release.version)
    if step.runs_helm and not versions.same(running, step.component.version):
        causes.insert(0, f"the chart goes to {step.component.version}")
    if causes and (affected := restarting_nodes(facts)):
        yield Disruption(
            "driver_restart",
            spec.driver_version,
            digest(
                step.component.version, step.values, drifted and (drifted, policy["metadata"]["generation"])
            ),
            f"The driver restarts on {count(len(affected), 'node')}, one after another ({some(causes, 4)}).",
            (
                f"nodes: {some(affected, MOST_NAMES)}",
                _name_pods("GPU pods that die", tenants_on(affected, facts)),
            ),
        )


def _changed_settings(step: Step, release: Release, policy: Tree) -> Iterator[str]:
    """Values map to the ClusterPolicy's spec key for key. One that only spells out what is live changes nothing."""
    # A revision that failed holds values which may never have been applied.
    suspects = step.changes if release.status == "deployed" else (*step.changes, *between({}, step.values))
    for change in suspects:
        if change.after is ABSENT or any(departures(policy["spec"], unflatten({change.path: change.after}))):
            yield change.key


def _driver_drift(step: Step) -> Iterator[tuple[str, object]]:
    """Each drifted setting under the name of its value, and what it is now."""
    for drift in step.drift:
        if (prefix := _DRIVER_KINDS.get(drift.declared["kind"])) is not None:
            if not drift.changes:
                yield f"driver.{drift.declared['kind']}", None
            for change in drift.changes:
                if change.path[0] == "spec":
                    yield prefix + change.key.removeprefix("spec."), repr(change.before)


def _driver_pod_test(step: Step, policy: Tree) -> Callable[[str], bool]:
    in_the_pod = _DRIVER_POD_SETTINGS + tuple(
        f"{sidecar}."
        for sidecar in _DRIVER_SIDECARS
        if dig(step.values, f"{sidecar}.enabled") or dig(policy, f"spec.{sidecar}.enabled")
    )
    return lambda key: key.startswith(in_the_pod) and not key.startswith(_NOT_IN_THE_DRIVER_POD)


def _resumes_upgrades(step: Step, policy: Tree) -> bool:
    """Whoever paused a rollout did so to stop its evictions."""
    is_paused = dig(policy, f"spec.{_AUTO_UPGRADE}") is False
    return is_paused and step.action is not Action.KEEP and dig(step.values, _AUTO_UPGRADE) is not False


def _enforcer_restart(step: Step, facts: Facts, *, is_named_already: bool) -> Iterator[Disruption]:
    name = step.component.name
    if step.action is Action.UPGRADE or any(drift.changes for drift in step.drift):
        summary = f"The {TITLES[name]} changes: {_WHILE_AN_ENFORCER_CHANGES[name]}."
    elif (
        step.action is Action.INSTALL
        and name == GPU_FRACTIONING
        and facts.fraction_pods
        and not is_named_already
    ):
        summary = f"The {TITLES[name]} is installed: {_AFTER_A_MODE_CHANGE[Mode.NV_FRACTIONS]}."
    else:
        return
    version = str(step.component.version)
    details = (_name_pods("fraction pods", facts.fraction_pods),)
    drifted = [(change.key, repr(change.before)) for drift in step.drift for change in drift.changes]
    yield Disruption("enforcer_restart", version, digest(version, step.values, drifted), summary, details)


def _mode_change(spec: Spec, steps: dict[str, Step], facts: Facts) -> Iterator[Disruption]:
    leaving = [name for name in ENFORCERS if name in steps and steps[name].action is Action.REMOVE]
    if facts.mode not in (None, spec.mode):
        summary = f"The mode changes from {facts.mode} to {spec.mode}"
    elif leaving:
        summary = f"The {TITLES[leaving[0]]} is removed, which ends the change to {spec.mode},"
    else:
        return
    if facts.fraction_pods:
        yield Disruption(
            "mode_change",
            spec.mode.value,
            digest(spec.mode),
            f"{summary} while fraction pods exist. aliquot deletes none, but pending ones may never start, and "
            f"{_AFTER_A_MODE_CHANGE[spec.mode]}.",
            (_name_pods("fraction pods", facts.fraction_pods),),
        )


def _name_pods(title: str, affected: Iterable[Tree]) -> str:
    return f"{title}: {some(map(objects.full_name, affected), MOST_NAMES) or 'none'}"
