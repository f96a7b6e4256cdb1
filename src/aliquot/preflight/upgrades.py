"""Rules about the way from what is installed to what is pinned."""

from collections.abc import Iterator

from aliquot import objects, pods, versions
from aliquot.compatibility import OPERATOR_LINES
from aliquot.deploy.disruptions import restarting_nodes
from aliquot.deploy.plan import Action
from aliquot.kube import kinds
from aliquot.preflight.rule import Case, Finding, Level, rule
from aliquot.spec import GPU_FRACTIONING, GPU_OPERATOR, KAI_SCHEDULER
from aliquot.trees import Tree, dig
from aliquot.wording import some

_MAIN_CRDS = {
    GPU_OPERATOR: kinds.CLUSTER_POLICY,
    GPU_FRACTIONING: kinds.FRACTIONING_CONFIG,
    KAI_SCHEDULER: kinds.KAI_CONFIG,
}


@rule()
def upgrade_route(case: Case) -> Iterator[Finding]:
    """The GPU Operator moves by one release line at most, and KAI does not go back."""
    operator, kai = case.plan.steps[GPU_OPERATOR], case.plan.steps[KAI_SCHEDULER]
    if operator.action is Action.UPGRADE and operator.release:
        lines = list(OPERATOR_LINES)
        old, new = operator.release.version, operator.component.version
        ends = [lines.index(line) if (line := versions.line(each)) in lines else None for each in (old, new)]
        start = -1 if ends[0] is None and versions.below(old, lines[0]) else ends[0]
        if start is not None and ends[1] is not None and abs(ends[1] - start) > 1:
            stop = lines[start + (1 if ends[1] > start else -1)]
            yield Finding(
                f"the GPU Operator cannot go from {old} to {new} in one step",
                f"Go to the {stop} line first, with aliquot_gpu_operator_version.",
            )
    if (
        kai.action is Action.UPGRADE
        and kai.release
        and versions.below(kai.component.version, kai.release.version)
    ):
        yield Finding(
            f"KAI cannot be downgraded in place, from {kai.release.version} to {kai.component.version}",
            f"Pin {kai.release.version} with aliquot_kai_scheduler_version, or uninstall KAI first.",
        )


@rule()
def driver_eviction(case: Case) -> Iterator[Finding]:
    """A driver restart can clear each node, and leaves none cordoned in upgrade-failed."""
    if not case.plan.restarts_driver:
        return
    policy = dig(case.plan.steps[GPU_OPERATOR].values, "driver.upgradePolicy.gpuPodDeletion", {})
    affected = restarting_nodes(case.facts)

    def obstacle(pod: Tree) -> str | None:
        if pods.is_fraction(pod):
            return "a fraction"
        if pods.controller(pod) is None and not policy.get("force"):
            return "no controller"
        has_scratch = any("emptyDir" in volume for volume in dig(pod, "spec.volumes", []))
        return "an emptyDir" if has_scratch and not policy.get("deleteEmptyDir") else None

    stubborn = [
        f"{objects.full_name(pod)} ({why})"
        for pod in case.facts.gpu_pods
        if dig(pod, "spec.nodeName") in affected and not pods.is_reservation(pod) and (why := obstacle(pod))
    ]
    if stubborn:
        yield Finding(
            f"the GPU Operator cannot evict {some(stubborn)}, and would leave their nodes cordoned",
            "Have their owners stop them first.",
            Level.WARNING if case.check_mode else Level.BLOCKER,
        )


@rule()
def leftover_crd(case: Case) -> Iterator[Finding]:
    """A CRD left by an earlier install is brought up to date, and what else is left does not get in the way."""
    for name, kind in _MAIN_CRDS.items():
        step = case.plan.steps.get(name)
        crd = f"{kind.plural}.{kind.group}"
        if step and step.action is Action.INSTALL and case.facts.cluster.get(kinds.CRD, crd):
            message = f"the CRD {crd} is left from an earlier install; the chart's CRDs replace the old ones"
            yield Finding(message, level=Level.NOTE)
    policy, operator = case.facts.cluster_policy, case.plan.steps[GPU_OPERATOR]
    owner = objects.annotations(policy).get("meta.helm.sh/release-name") if policy else None
    if (
        policy
        and operator.action is Action.INSTALL
        and not case.facts.installs[GPU_OPERATOR]
        and owner != operator.component.release
    ):
        yield Finding(
            f"the ClusterPolicy {objects.name(policy)} is left from an earlier install, and would win over ours",
            f"Delete it: kubectl delete clusterpolicies.nvidia.com {objects.name(policy)}",
        )


@rule(waivable=False)
def reservation_namespace(case: Case) -> Iterator[Finding]:
    """KAI's reservation namespace does not move while fraction pods run."""
    kai, usual = case.plan.steps[KAI_SCHEDULER], "kai-resource-reservation"
    wanted = dig(kai.values, "global.resourceReservation.namespace", usual)
    if not kai.runs_helm:
        return
    if live := {objects.namespace(pod) for pod in case.facts.gpu_pods if pods.is_reservation(pod)} - {wanted}:
        yield Finding(
            f"KAI's reservation pods are in {some(live)}, but its new values say {wanted}. Its binder would find "
            f"none, and delete {some(map(objects.full_name, case.facts.fraction_pods)) or 'their fraction pods'}",
            f"Set global.resourceReservation.namespace to {min(live)} in its values, or stop those pods first.",
        )
