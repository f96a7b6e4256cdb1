"""These rules are about whether this run is able to act."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from aliquot.deploy.preflight.declared import StackSettings
from aliquot.deploy.preflight.rule import PreflightContext, from_inventory, rule
from aliquot.errors import InputError
from aliquot.helm.program import OLDEST
from aliquot.kube import Cluster, kinds
from aliquot.model import schema
from aliquot.model.finding import Finding, Level
from aliquot.model.modes import Mode
from aliquot.model.spec import (
    GPU_OPERATOR,
    GPU_POOLS,
    KAI_SCHEDULER,
    OWN_CHARTS,
    SYSTEM_NAMESPACE,
    TENANCY,
    Spec,
)
from aliquot.upstream.pod_keys import RESERVATION_NAMESPACE
from aliquot.util import versions
from aliquot.util.trees import dig
from aliquot.util.wording import some
from aliquot.values.tenancy import BINDING
from aliquot.values.wiring import Wiring

Permission = tuple[str, str, str, str | None]
"""A verb, an API group, a resource, and the namespace if the resource has one."""

_RBAC = "rbac.authorization.k8s.io"
_WRITE = ("create", "update", "patch", "delete")
_RUNTIME_CLASS_KEY = "admission.gpuFractionRuntimeClassName"


def _named_helm_is_missing(spec: Spec) -> Iterator[Finding]:
    """Only warn, since the machine that validates need not be the one that deploys. Nothing is run."""
    if spec.helm != schema.defaults("inventory")["aliquot_helm"] and not shutil.which(spec.helm):
        yield Finding(f"this machine has no program named {spec.helm}", "Check aliquot_helm.", Level.WARNING)


@rule(waivable=False, offline=_named_helm_is_missing)
def helm_version(context: PreflightContext) -> Iterator[Finding]:
    """Helm can be run, and is recent enough."""
    if not context.plan.has_work:
        return
    try:
        version = context.helm.version
    except InputError:
        yield Finding(
            f"cannot run {context.spec.helm}",
            f"Install Helm {OLDEST} or later, or set aliquot_helm to its path.",
        )
        return
    if versions.below(version, OLDEST):
        yield Finding(f"Helm {version} is too old", f"Install Helm {OLDEST} or later.")


@rule(waivable=False)
def other_run(context: PreflightContext) -> Iterator[Finding]:
    """No other run of aliquot is changing the cluster."""
    if context.plan.has_work and (rival := context.lock.rival()):
        yield replace(rival, level=context.blocker_in_real_run)


@rule()
def permissions(context: PreflightContext) -> Iterator[Finding]:
    """The kubeconfig's user may do all that the plan needs."""
    if context.plan.has_work:
        yield from lacking(context.facts.cluster, set(_needed(context)), check_mode=context.check_mode)


def lacking(cluster: Cluster, needed: set[Permission], *, check_mode: bool) -> Iterator[Finding]:
    """Yield one finding that names each of these permissions which the kubeconfig's user lacks."""
    if cluster.may("*", "*", "*"):
        return
    ordered = sorted(needed, key=str)
    with ThreadPoolExecutor(8) as pool:
        granted = list(pool.map(lambda permission: cluster.may(*permission), ordered))
    denied = [
        f"{verb} {resource}{f' in {namespace}' if namespace else ''}"
        for (verb, _, resource, namespace), is_granted in zip(ordered, granted, strict=True)
        if not is_granted
    ]
    if denied:
        yield Finding(
            f"the kubeconfig's user may not {some(denied)}",
            "Use a cluster administrator: the charts create CRDs, webhooks and cluster roles.",
            Level.WARNING if check_mode else Level.BLOCKER,
        )


def _needed(context: PreflightContext) -> Iterator[Permission]:
    yield "create", "", "namespaces", None
    for verb in ("create", "update", "patch"):
        yield verb, kinds.LEASE.group, "leases", SYSTEM_NAMESPACE
        yield verb, "", "configmaps", SYSTEM_NAMESPACE
    if context.plan.restarts_driver:
        yield from (("patch", "", "nodes", None), ("create", "", "pods/eviction", None))
    if (proofs := context.plan.restart_proofs) and proofs.mode:
        yield from (("patch", "", "nodes/status", None), ("create", "", "pods", None))
    for name, step in context.plan.steps.items():
        if step.prerequisites:
            yield "patch", "", "namespaces", None
        yield from (("patch", "", edit.kind.plural, None) for edit in step.edits)
        if step.has_work:
            yield from to_change_release(name, step.component.namespace)
        if (
            name == TENANCY
            and step.has_work
            and any(BINDING in each for each in (step.values, step.release.values if step.release else {}))
        ):
            for kind in (kinds.ADMISSION_POLICY, kinds.ADMISSION_POLICY_BINDING):
                yield from ((verb, kind.group, kind.plural, None) for verb in _WRITE)


def to_change_release(component: str, namespace: str) -> Iterator[Permission]:
    """Yield the permissions that Helm needs to install, upgrade or uninstall the component."""
    for verb in _WRITE:
        yield verb, "", "secrets", namespace
        if component == TENANCY:
            yield verb, kinds.QUEUE.group, "queues", None
            continue
        if component == GPU_POOLS:
            for kind in (kinds.ADMISSION_POLICY, kinds.ADMISSION_POLICY_BINDING, kinds.NODE_OVERLAY):
                yield verb, kind.group, kind.plural, None
            continue
        yield from ((verb, "apps", "deployments", namespace), (verb, "batch", "jobs", namespace))
        yield from ((verb, _RBAC, "clusterroles", None), (verb, _RBAC, "clusterrolebindings", None))
        yield verb, kinds.CRD.group, kinds.CRD.plural, None
    if component not in OWN_CHARTS:
        yield from (("escalate", _RBAC, "clusterroles", None), ("bind", _RBAC, "clusterroles", None))


@rule()
def pull_secrets(context: PreflightContext) -> Iterator[Finding]:
    """Each pull Secret is in each namespace whose pods name it."""
    namespaces = {
        step.component.namespace
        for name, step in context.plan.steps.items()
        if step.runs_helm and name not in OWN_CHARTS
    }
    kai = context.plan.step(KAI_SCHEDULER)
    if kai.runs_helm and context.spec.mode is not Mode.DISABLED:
        namespaces.add(dig(kai.values, "global.resourceReservation.namespace", RESERVATION_NAMESPACE))
    for secret in context.spec.pull_secrets:
        missing = [
            namespace
            for namespace in namespaces
            if not context.facts.cluster.list(
                kinds.SECRET, namespace, fields=f"metadata.name={secret}", metadata_only=True
            )
        ]
        if missing:  # This is only a warning, as a controller may copy it into each new namespace.
            yield Finding(
                f"the pull Secret {secret} is not in {some(missing)}",
                "Images may not be pulled.",
                Level.WARNING,
            )


def _class_removed_by_nri(stack: StackSettings) -> Iterator[Finding]:
    name = str(dig(stack.kai, _RUNTIME_CLASS_KEY, ""))
    if stack.spec.mode is not Mode.DISABLED and _is_removed(name, stack.wiring):
        yield _no_runtime_class(name, stack.wiring)


@rule(roles=[KAI_SCHEDULER], offline=from_inventory(_class_removed_by_nri))
def runtime_class(context: PreflightContext) -> Iterator[Finding]:
    """The RuntimeClass that KAI gives to fraction pods exists, or the GPU Operator will create it."""
    wiring, kai = context.plan.wiring, context.plan.step(KAI_SCHEDULER)
    settings = kai.values if kai.component.managed else dig(context.facts.kai_config, "spec")
    name = dig(settings, _RUNTIME_CLASS_KEY, "")
    is_coming = name == wiring.runtime_class and context.spec.components[GPU_OPERATOR].managed
    if context.spec.mode is Mode.DISABLED or not name or is_coming:
        return
    if _is_removed(name, wiring) or context.facts.cluster.get(kinds.RUNTIME_CLASS, name) is None:
        yield _no_runtime_class(name, wiring)


def _is_removed(runtime_class: str, wiring: Wiring) -> bool:
    return wiring.nri_plugin and runtime_class.startswith("nvidia")


def _no_runtime_class(name: str, wiring: Wiring) -> Finding:
    cause = "the GPU Operator's NRI plugin removes it" if _is_removed(name, wiring) else "it does not exist"
    return Finding(
        f"KAI gives fraction pods the RuntimeClass {name}, but {cause}: the API server would refuse them",
        f"Set KAI's {_RUNTIME_CLASS_KEY} to {wiring.runtime_class!r}."
        if name != wiring.runtime_class
        else "Check the GPU Operator.",
    )
