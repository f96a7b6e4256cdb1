"""This module judges whether a workload's pods would be created, from the dry runs or, without them, from the files."""

from dataclasses import replace

from aliquot.fit import delivery, pod_fields, rules
from aliquot.fit.dry_run import ServerAnswers
from aliquot.fit.manifests import Manifest
from aliquot.fit.planned_pod import PlannedPod
from aliquot.fit.resource_quotas import has_scope
from aliquot.fit.workloads import PlannedWorkload, PodSet
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.upstream.kube_messages import EXCEEDED_QUOTA
from aliquot.util.trees import Tree, dig
from aliquot.why.diagnosis import WORKLOAD_RULES, run_rules
from aliquot.why.findings import quoted
from aliquot.why.rules import requests
from aliquot.why.rules.workloads import Workload, runtime_class_missing
from aliquot.why.stack import ObservedStack


def admitted_pod(
    stack: ObservedStack, workload: PlannedWorkload, pod_set: PodSet, answers: ServerAnswers
) -> PlannedPod:
    """Return the template's pod as admission leaves it: the answer to its dry run, or else a model of that."""
    if stored := answers.admitted.get(pod_set):
        return PlannedPod(stack, workload, pod_fields.for_rules(stored))
    written = PlannedPod(stack, workload, pod_fields.for_rules(pod_set.pod))
    return written.changed(delivery.as_admitted(written))


def refusals(manifest: Manifest, contexts: dict[PodSet, PlannedPod], answers: ServerAnswers) -> list[Finding]:
    """Return the reasons why the workload, or some of its pods, would not be created."""
    first = next(iter(contexts.values()))
    if finding := rules.unquoted(first.workload):
        return [finding]
    found = []
    for pod_set, refusal in answers.refusals.items():
        if not is_for_lack_of_quota(refusal):
            found += _named(contexts[pod_set] if pod_set else first, refusal)
    for pod_set, context in contexts.items():
        if pod_set in answers.admitted or found:
            continue
        found += filter(None, [rules.refused_by_kubernetes(context, pod_set.pod)])
        if context.is_for_kai:
            found += run_rules([requests.invalid, rules.refused_by_kai], context.as_scheduled())
        if not manifest.defines(kinds.RUNTIME_CLASS.kind, dig(context.pod, "spec.runtimeClassName")):
            written = pod_fields.for_rules(pod_set.pod)
            found += run_rules([runtime_class_missing], _maker(context.stack, written, ""))
    if answers.missing:
        found.append(rules.missing_objects(answers.missing, first.namespace))
    return found


def is_for_lack_of_quota(refusal: str) -> bool:
    """Return whether a refusal may end by itself, when other objects of the namespace go."""
    return bool(EXCEEDED_QUOTA.search(refusal))


def undecided_quota(answers: ServerAnswers) -> Finding | None:
    """Return a dry run's refusal for lack of quota, unless the ResourceQuotas were read and can say more."""
    key, refusal = next(
        ((key, text) for key, text in answers.refusals.items() if is_for_lack_of_quota(text)), (None, "")
    )
    if not refusal or (key and answers.quotas and not any(map(has_scope, answers.quotas))):
        return None
    return Finding(
        "A ResourceQuota of the namespace refuses it now.",
        "Raise the ResourceQuota, ask for less, or wait for other pods to end.",
        Level.WARNING,
        details=(quoted("The dry run", refusal),),
        id="resource-quota",
    )


def _named(context: PlannedPod, refusal: str) -> list[Finding]:
    """Return the cause that `why` gives for a workload whose pods get this refusal."""
    found = run_rules(WORKLOAD_RULES, _maker(context.stack, context.pod, refusal))
    return [replace(each, details=(quoted("The dry run", refusal), *each.details[1:])) for each in found]


def _maker(stack: ObservedStack, pod: Tree, refusal: str) -> Workload:
    """Return a ReplicaSet that lacks its pod, which is the form in which the rules of `why` meet a refusal."""
    failure = [{"type": "ReplicaFailure", "status": "True", "message": refusal}] if refusal else []
    item = {"kind": kinds.REPLICA_SET.kind, "metadata": pod["metadata"], "spec": {"template": pod}}
    return Workload(stack, item | {"status": {"conditions": failure}}, [], [])
