"""This module runs the rules on a snapshot, and returns a diagnosis. It reads nothing else."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from itertools import filterfalse

from aliquot.cluster import pods
from aliquot.cluster.fitness import overbooking_fault
from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.errors import ClusterError, InputError
from aliquot.kube import kinds
from aliquot.model import exit_codes
from aliquot.model.finding import Finding, Level
from aliquot.model.gpu_request import GpuRequest
from aliquot.model.spec import ADMISSION_TAINT, Pool
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.compatibility import KNOWN_ISSUES, BugSymptom
from aliquot.upstream.node_labels import MEMORY_LABEL
from aliquot.upstream.pod_keys import BOUND_CONDITION
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, did_you_mean
from aliquot.why import owners
from aliquot.why.findings import UNPLACED, DiagnosisRule, Stage, duration, rules_of
from aliquot.why.pod_context import PodContext
from aliquot.why.refusals import crashes, is_in_crash_loop
from aliquot.why.rules import (
    admission,
    autoscaling,
    binding,
    caps,
    claims,
    history,
    kai,
    memory,
    out_of_memory,
    placement,
    queues,
    requests,
    running,
    shards,
    slicing,
    topology,
    workloads,
)
from aliquot.why.rules.workloads import Workload
from aliquot.why.snapshot import NotInSnapshot, Scope, Snapshot, log_key
from aliquot.why.stack import ObservedStack
from aliquot.why.target import Target

POD_RULES = rules_of(
    *(requests, kai, shards, queues, claims, topology, binding, slicing, admission, autoscaling, placement),
    *(out_of_memory, running, caps, memory),
)
HISTORY_RULES = rules_of(history)
"""These run where the pod itself shows no cause. One that finds a cause overrules a wait that looked normal."""
WORKLOAD_RULES = rules_of(workloads)
TEMPLATE_RULES = [rule for rule in rules_of(requests) if Stage.WAITING in rule.stages]
_RULES_OF_SYMPTOM = {
    BugSymptom.RUNTIME_BROKEN: (running.handler_missing, running.start_stuck, placement.not_offered),
    BugSymptom.NO_FRACTIONS_ON_NODE: (placement.takes_no_fractions,),
    BugSymptom.BIND_FAILS: (binding.bind_failed, binding.reservation_not_ready, kai.binder_down),
    BugSymptom.NO_KAI_CONFIG: (kai.config_missing,),
}
MOST_SAMPLES = 20
"""One of each group of a workload's pods with the same symptoms is examined, for at most this many groups."""


class DiagnosisVerdict(StrEnum):
    """The outcome of a diagnosis, which decides the exit code."""

    OK = "ok"
    WAITING = "waiting"
    CAUSE = "cause"
    UNKNOWN = "unknown"

    @property
    def exit_code(self) -> int:
        return {"cause": exit_codes.FINDING, "unknown": exit_codes.UNKNOWN}.get(self, exit_codes.OK)


@dataclass
class Diagnosis:
    """What was found about a target, what could not be seen, and what was assumed."""

    target: Target
    state: str = ""
    request: str = ""
    findings: list[Finding] = field(default_factory=list)
    unexplained: list[str] = field(default_factory=list)
    """The symptoms that no finding explains."""
    not_seen: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()

    def of_level(self, level: Level) -> list[Finding]:
        """Return the findings of one level. Of causes, the one that stops the pod first comes first."""
        return [each for each in self.findings if each.level is level]

    @property
    def verdict(self) -> DiagnosisVerdict:
        if self.of_level(Level.BLOCKER):
            return DiagnosisVerdict.CAUSE
        if self.unexplained:
            return DiagnosisVerdict.UNKNOWN
        return DiagnosisVerdict.WAITING if self.of_level(Level.NOTE) else DiagnosisVerdict.OK

    def add(self, found: Iterable[Finding], names: Sequence[str] = ()) -> None:
        """Add findings about the named pods. One with the id and level of an earlier one only adds its pods to that."""
        by_cause = {(each.id, each.level): each for each in self.findings}
        for finding in found:
            kept = by_cause.get((finding.id, finding.level), finding)
            by_cause[finding.id, finding.level] = replace(kept, objects=(*kept.objects, *names))
        self.findings = list(by_cause.values())


def diagnose(
    snapshot: Snapshot,
    target: Target,
    pools: Sequence[Pool] = (),
    exempt: Collection[str] = (),
    admission_taint: str = ADMISSION_TAINT,
) -> Diagnosis:
    """Return the target's diagnosis, or raise InputError if it is not there.

    `pools` are the inventory's, and `exempt` its namespaces whose pods may take GPUs without a request.
    """
    stack, diagnosis = ObservedStack(snapshot, pools, exempt, admission_taint), Diagnosis(target)
    item = snapshot.peek(target.kind, target.name, target.namespace) if target.kind else None
    if item and target.kind is kinds.POD:
        context = PodContext(stack, item)
        diagnosis.state, diagnosis.request = _state(context), _describe_request(context)
        _examine(context, diagnosis, [context.name])
    elif (members := owners.owned(snapshot, target, kinds.POD)) or item:
        _examine_workload(stack, item, members, diagnosis)
    elif target.kind is kinds.POD and (eviction := running.evicted_by_kai(snapshot, target)):
        diagnosis.state = "is gone"
        diagnosis.add([eviction], [target.name])
    else:
        raise _missing_target_error(snapshot, target)
    for scope in sorted(snapshot.refused):
        stack.note_unseen(snapshot.not_seen_error(*scope))
    return replace(diagnosis, not_seen=tuple(stack.not_seen), assumed=tuple(stack.assumed))


def run_rules(rules: Iterable[DiagnosisRule], subject: PodContext | Workload) -> list[Finding]:
    """Return the rules' findings, each with its rule's id. A rule that lacks an object notes that on the stack."""
    found: list[Finding] = []
    for rule in rules:
        if rule.is_last_resort and any(each.level is not Level.WARNING for each in found):
            continue
        if finding := subject.stack.attempt(partial(rule.check, subject), None):
            found.append(_with_known_bugs(replace(finding, id=rule.id), subject.stack))
            if rule.is_final:
                break
    return found


def _with_known_bugs(finding: Finding, stack: ObservedStack) -> Finding:
    """Add to a finding's evidence each bug of the installed versions that shows in that way."""
    bugs = [
        f"{TITLES[bug.component]} {version} has a known bug{f' on {bug.platform}' if bug.platform else ''}, which "
        f"{bug.fixed_in} fixes: {bug.what}."
        for bug in KNOWN_ISSUES
        if bug.symptom and finding.id in (rule.id for rule in _RULES_OF_SYMPTOM[bug.symptom])
        if bug.is_in(version := stack.version_of(bug.component))
    ]
    return replace(finding, details=(*finding.details, *bugs))


def _examine(context: PodContext, diagnosis: Diagnosis, names: Sequence[str]) -> None:
    found = run_rules((rule for rule in POD_RULES if context.stage in rule.stages), context)
    if not any(each.level is Level.BLOCKER for each in found):
        past = run_rules((rule for rule in HISTORY_RULES if context.stage in rule.stages), context)
        is_overruled = any(each.level is Level.BLOCKER for each in past)
        found = [*past, *(each for each in found if not (is_overruled and each.level is Level.NOTE))]
    diagnosis.add(found, names)
    if any(each.level is not Level.WARNING for each in found):
        return
    name = context.name
    if context.stage not in UNPLACED:
        if running.is_starting(context):
            diagnosis.unexplained.append(
                f"{name} has a node, and is not Ready ({pods.trouble(context.pod)})."
            )
        return
    if context.is_for_kai and not context.scheduler_message:
        context.attempt(lambda: context.snapshot.get(kinds.BIND_REQUEST, name, context.namespace), None)
    if context.stage is Stage.BINDING:
        diagnosis.unexplained.append(f"KAI chose {context.bind_node} for {name}, and has not put it there.")
    else:
        silence = f"{context.scheduler} has said nothing about {name} in {duration(context.age)}."
        diagnosis.unexplained += context.scheduler_evidence or [silence]


def _examine_workload(
    stack: ObservedStack, item: Tree | None, members: list[Tree], diagnosis: Diagnosis
) -> None:
    snapshot, target = stack.snapshot, diagnosis.target
    living = [pod for pod in members if not pods.has_ended(pod) and not objects.is_deleting(pod)]
    ready = sum(objects.holds(pod, "Ready") for pod in living)
    diagnosis.state = f"has {count(len(living), 'pod')}, {ready} Ready"
    sample = PodContext(stack, members[0]) if members else None
    if item:
        children = [
            each for kind in (kinds.REPLICA_SET, kinds.JOB) for each in owners.owned(snapshot, target, kind)
        ]
        workload = Workload(stack, item, children, members)
        diagnosis.state += f", and wants {workload.wanted}"
        diagnosis.add(run_rules(WORKLOAD_RULES, workload))
        outdated = list(filter(workload.is_outdated, living))
        members, living = (list(filterfalse(workload.is_outdated, each)) for each in (members, living))
        _examine_outdated(stack, outdated, diagnosis)
        if not living:
            sample = workload.next_pod
            diagnosis.add(run_rules(TEMPLATE_RULES, sample))
        _account_for_missing_pods(workload, living, diagnosis)
        if not (living or workload.wanted or workload.failed_job):
            members = []  # it is complete or at rest, whatever became of its earlier tries
    if not living:  # only the last of the ended ones matters
        living = sorted(members, key=snapshot.age)[:1]
    groups = _group_by_symptoms(stack, living)
    for group in groups[:MOST_SAMPLES]:
        _examine(PodContext(stack, group[0]), diagnosis, [objects.name(pod) for pod in group])
    if left := sum(map(len, groups[MOST_SAMPLES:])):
        stack.note_unseen(f"{count(left, 'more pod')} of the workload: ask about them by name")
    if sample := (PodContext(stack, groups[0][0]) if groups else sample):
        diagnosis.request = _describe_request(sample)


def _examine_outdated(stack: ObservedStack, outdated: list[Tree], diagnosis: Diagnosis) -> None:
    """Warn of what is wrong with the pods of old ReplicaSets that have a node. They say nothing of the template."""
    if outdated:
        diagnosis.state += f", with {len(outdated)} left of an earlier version"
    earlier = Diagnosis(diagnosis.target)
    for group in _group_by_symptoms(stack, [pod for pod in outdated if dig(pod, "spec.nodeName")])[
        :MOST_SAMPLES
    ]:
        _examine(PodContext(stack, group[0]), earlier, [objects.name(pod) for pod in group])
    diagnosis.add(
        replace(each, message=f"In an earlier version of the workload: {each.message}", level=Level.WARNING)
        for each in earlier.of_level(Level.BLOCKER)
    )


def _account_for_missing_pods(workload: Workload, living: list[Tree], diagnosis: Diagnosis) -> None:
    stack, snapshot, namespace = workload.stack, workload.stack.snapshot, diagnosis.target.namespace
    if len(living) >= workload.wanted_of_template:
        return
    if not snapshot.is_complete(kinds.POD, namespace):
        stack.note_unseen(snapshot.not_seen_error("Pod", namespace))
        if not living:
            diagnosis.state = f"wants {count(workload.wanted, 'pod')}, and counts {workload.ready} Ready"
    if workload.item["kind"] == "StatefulSet" and not all(objects.holds(pod, "Ready") for pod in living):
        return  # it creates the next pod only when the others are Ready
    if workload.ready < workload.wanted or any(map(workload.is_outdated, workload.pods)):
        missing = count(workload.wanted_of_template - len(living), "pod")
        diagnosis.unexplained.append(f"Nothing that was seen accounts for {missing}.")
        stack.attempt(lambda: snapshot.list(kinds.EVENT, namespace), None)


def _group_by_symptoms(stack: ObservedStack, members: list[Tree]) -> list[list[Tree]]:
    """Group the pods that have the same symptoms, with those that have no node first and the healthy last."""
    groups: dict[object, list[Tree]] = {}
    for pod in sorted(members, key=lambda each: (bool(dig(each, "spec.nodeName")), not pods.trouble(each))):
        node = stack.snapshot.peek(kinds.NODE, dig(pod, "spec.nodeName", ""))
        symptoms = (
            pods.trouble(pod),
            str(read_gpu_request(pod)),
            dig(owners.owner_of(pod), "name"),
            *(objects.condition(pod, each).get("status") for each in (BOUND_CONDITION, "DisruptionTarget")),
            bool(pods.groups_of(pod)),
            *(bool(stack.snapshot.logs.get(log_key(pod, status["name"]))) for status, _ in crashes(pod)),
            any(is_in_crash_loop(stack.snapshot, status) for status, _ in crashes(pod)),
            *map(bool, stack.snapshot.memory.get(objects.full_name(pod), ())),
            tuple((fault.cause, fault.container) for fault in stack.judge_cap(pod).faults),
            node and overbooking_fault(node),
            node and (objects.holds(node, "Ready"), MEMORY_LABEL in objects.labels(node)),
        )
        groups.setdefault(symptoms, []).append(pod)
    return list(groups.values())


def _state(context: PodContext) -> str:
    phase = dig(context.pod, "status.phase", "Pending")
    if objects.is_deleting(context.pod):
        return "is being deleted"
    if phase in ("Succeeded", "Failed"):
        return f"has {phase.lower()}"
    least = "at least " if context.snapshot.is_from_kubectl else ""
    place = f" on {context.node_name}" if context.node_name else ""
    return f"is {phase}{place}" + (f", {least}{duration(context.age)} old" if context.age else "")


def _describe_request(context: PodContext) -> str:
    if not context.is_for_kai:
        return f"{GpuRequest(context.request.devices, context.request.claims)}, from {context.scheduler}"
    try:
        return f"{context.request}, in the queue {context.queue_name}"
    except NotInSnapshot:
        return str(context.request)


def _missing_target_error(snapshot: Snapshot, target: Target) -> Exception:
    kind, place = target.kind or kinds.POD, target.namespace
    scope = Scope(kind.kind, place, target.name if target.kind else "")
    if not (snapshot.is_from_kubectl or scope in snapshot.covered or snapshot.is_complete(kind, place)):
        return ClusterError(f"cannot tell about {target}: could not see {snapshot.not_seen_error(*scope)}")
    if target.kind is None:
        return InputError(
            f"no pod that was seen in {place} is owned by a {target.kind_name} named {target.name}"
        )
    names = [objects.full_name(each) for each in snapshot.seen(kind)]
    where = "the files hold no" if snapshot.is_from_kubectl else "there is no"
    hint = did_you_mean(f"{place}/{target.name}", names)
    if not hint and kind is kinds.POD and not snapshot.seen(kind, place):
        hint = f" If {place} is a kind of workload, add -n NAMESPACE." if place != "default" else ""
    return InputError(f"{where} {target}.{hint}")
