"""These rules are about the way from what is installed to what is pinned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from aliquot.cluster import listing, pods
from aliquot.deploy.plan.disruptions import is_evicted, is_pinned, restarting_nodes, tenants_on
from aliquot.deploy.plan.model import Action
from aliquot.deploy.preflight.rule import PreflightContext, rule
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, KAI_SCHEDULER
from aliquot.upstream import route
from aliquot.upstream.compatibility import DRIVER, OLDEST_OPERATOR_TO_LEAVE, hazards_between
from aliquot.upstream.object_names import RELEASE_NAME_ANNOTATION
from aliquot.upstream.pod_keys import RESERVATION_NAMESPACE
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some

_AWAITED = "driver.upgradePolicy.waitForCompletion.podSelector"
_MAIN_CRDS = {
    GPU_OPERATOR: kinds.CLUSTER_POLICY,
    GPU_FRACTIONING: kinds.FRACTIONING_CONFIG,
    KAI_SCHEDULER: kinds.KAI_CONFIG,
}


@rule()
def upgrade_route(context: PreflightContext) -> Iterator[Finding]:
    """The installed GPU Operator can be moved to the pinned version, and KAI can be downgraded if it must be."""
    step = context.plan.step(GPU_OPERATOR)
    installed = step.release.version if step.action is Action.UPGRADE and step.release else None
    if obstacle := route.obstacle(installed, step.component.version):
        yield Finding(obstacle, f"Upgrade it to the {OLDEST_OPERATOR_TO_LEAVE} line with Helm first.")
    kai = context.plan.step(KAI_SCHEDULER)
    if kai.reinstalls and kai.release and dig(kai.release.values, "postCleanup.enabled") is False:
        yield Finding(
            "KAI's release has postCleanup.enabled false, so an uninstall would leave its services running",
            "Turn that on at the present version first.",
        )


@rule()
def upgrade_hazard(context: PreflightContext) -> Iterator[Finding]:
    """The move from the installed versions to the pinned ones has no known side effect, such as renamed metrics."""
    plan = context.plan
    moving = [step for step in plan.steps.values() if step.action is Action.UPGRADE]
    before = {step.component.name: step.release.version for step in moving if step.release}
    after = {step.component.name: step.component.version for step in moving}
    if plan.restarts_driver:
        before[DRIVER] = dig(context.facts.cluster_policy, "spec.driver.version")
        after[DRIVER] = context.spec.driver_version
    for hazard in hazards_between(before, after, plan.step(GPU_OPERATOR).values):
        yield Finding(hazard, level=Level.WARNING)


@rule()
def driver_eviction(context: PreflightContext) -> Iterator[Finding]:
    """No PodDisruptionBudget, DaemonSet or unfinished job keeps a driver restart from evicting a node's GPU pods."""
    if not context.plan.restarts_driver:
        return
    level = context.blocker_in_real_run
    affected = restarting_nodes(context.facts.nodes)

    def on_those_nodes(found: Iterable[Tree]) -> str:
        return some(objects.full_name(pod) for pod in found if dig(pod, "spec.nodeName") in affected)

    if pinned := on_those_nodes(filter(is_pinned, context.facts.gpu_pods)):
        message = f"{pinned} cannot be evicted from a GPU, and the GPU Operator would fail their nodes"
        yield Finding(message, "Take their DaemonSets, or the static pods, off those nodes first.", level)
    selector = dig(context.operator_settings, _AWAITED)
    matching = listing.read_pods(context.facts.cluster, labels=selector, only=is_evicted) if selector else []
    if awaited := on_those_nodes(matching):
        yield Finding(f"{_AWAITED} asks to let {awaited} finish", "Run again when they have.", level)
    tenants = defaultdict(list)
    for pod in tenants_on(affected, context.facts.gpu_pods):
        tenants[objects.namespace(pod)].append(pod)
    for budget in context.facts.cluster.list(kinds.DISRUPTION_BUDGET) if tenants else ():
        if dig(budget, "status.disruptionsAllowed"):
            continue
        chosen = partial(objects.selects, dig(budget, "spec.selector"))
        if guarded := list(map(objects.full_name, filter(chosen, tenants[objects.namespace(budget)]))):
            yield Finding(
                f"the PodDisruptionBudget {objects.full_name(budget)} allows no eviction of {some(guarded)}",
                "Have their owners change the budget to allow an eviction, or stop the pods.",
                level,
            )


@rule(waivable=False)
def admission_restart(context: PreflightContext) -> Iterator[Finding]:
    """If node admission is on, each node can be tested again after its driver has restarted."""
    if (proofs := context.plan.restart_proofs) and proofs.is_refused:
        first = [KAI_SCHEDULER] if context.facts.mode is None else []
        roles = ",".join(filter(None, [context.spec.mode.enforcer if first else GPU_FRACTIONING, *first]))
        yield Finding(
            f"the driver restarts, and no node could be proved afterwards, since {proofs.why_none}",
            f"Turn admission on in a run that leaves the driver and the GPU Operator's version alone, or first run "
            f"with --tags {roles}.",
            context.blocker_in_real_run,
        )


@rule()
def leftover_crd(context: PreflightContext) -> Iterator[Finding]:
    """A CRD left by an earlier install will be updated, and no other leftover conflicts with the new one."""
    for name, kind in _MAIN_CRDS.items():
        step = context.plan.steps.get(name)
        crd = f"{kind.plural}.{kind.group}"
        if step and step.action is Action.INSTALL and context.facts.cluster.get(kinds.CRD, crd):
            message = f"the CRD {crd} is left from an earlier install; the chart's CRDs replace the old ones"
            yield Finding(message, level=Level.NOTE)
    policy, operator = context.facts.cluster_policy, context.plan.step(GPU_OPERATOR)
    owner = objects.annotations(policy).get(RELEASE_NAME_ANNOTATION) if policy else None
    if (
        policy
        and operator.action is Action.INSTALL
        and not context.facts.installs[GPU_OPERATOR]
        and owner != operator.component.release
    ):
        yield Finding(
            f"the ClusterPolicy {objects.name(policy)} is left from an earlier install, and would be "
            "used instead of the new one",
            f"Delete it: kubectl delete clusterpolicies.nvidia.com {objects.name(policy)}",
        )


@rule(waivable=False)
def reservation_namespace(context: PreflightContext) -> Iterator[Finding]:
    """KAI's reservation namespace does not move while fraction pods run."""
    kai = context.plan.step(KAI_SCHEDULER)
    wanted = dig(kai.values, "global.resourceReservation.namespace", RESERVATION_NAMESPACE)
    if not kai.runs_helm:
        return
    if live := {objects.namespace(pod) for pod in context.facts.gpu_pods if pods.is_reservation(pod)} - {
        wanted
    }:
        yield Finding(
            f"KAI's reservation pods are in {some(live)}, but its new values say {wanted}. Its binder would find "
            f"none, and delete {some(map(objects.full_name, context.facts.fraction_pods)) or 'their fraction pods'}",
            f"Set global.resourceReservation.namespace to {min(live)} in its values, or stop those pods first.",
        )
