"""From a snapshot to an answer. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from aliquot.cluster import pods
from aliquot.cluster.fitness import overbooking_fault
from aliquot.errors import ClusterError, InputError
from aliquot.kube import kinds
from aliquot.model import exit_codes
from aliquot.model.spec import Pool
from aliquot.upstream.node_labels import MEMORY_LABEL
from aliquot.upstream.pod_keys import BOUND_CONDITION
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, did_you_mean
from aliquot.why import owners
from aliquot.why.findings import UNPLACED, DiagnosisRule, Finding, Stage, Weight, lasting, rules_of
from aliquot.why.pod_context import PodContext
from aliquot.why.request import Request
from aliquot.why.rules import (
    autoscaling,
    binding,
    kai,
    placement,
    queues,
    requests,
    running,
    slicing,
    workloads,
)
from aliquot.why.rules.workloads import Workload
from aliquot.why.snapshot import NotInSnapshot, Scope, Snapshot
from aliquot.why.stack import ObservedStack
from aliquot.why.target import Target

POD_RULES = rules_of(requests, kai, queues, binding, slicing, autoscaling, placement, running)
WORKLOAD_RULES = rules_of(workloads)
TEMPLATE_RULES = rules_of(requests)
MOST_SAMPLES = 20
"""Of a workload's pods that are alike, one is examined; and no more than this many kinds."""


class DiagnosisVerdict(StrEnum):
    OK = "ok"
    WAITING = "waiting"
    CAUSE = "cause"
    UNKNOWN = "unknown"

    @property
    def exit_code(self) -> int:
        return {"cause": exit_codes.FINDING, "unknown": exit_codes.UNKNOWN}.get(self, exit_codes.OK)


@dataclass
class Diagnosis:
    target: Target
    state: str = ""
    asks: str = ""
    findings: list[Finding] = field(default_factory=list)
    unexplained: list[str] = field(default_factory=list)
    """What is wrong, and has no finding."""
    not_seen: dict[str, None] = field(default_factory=dict)
    assumed: dict[str, None] = field(default_factory=dict)

    def of_weight(self, weight: Weight) -> list[Finding]:
        """Of causes, the one that binds comes first."""
        return [each for each in self.findings if each.weight is weight]

    @property
    def verdict(self) -> DiagnosisVerdict:
        if self.of_weight(Weight.CAUSE):
            return DiagnosisVerdict.CAUSE
        if self.unexplained:
            return DiagnosisVerdict.UNKNOWN
        return DiagnosisVerdict.WAITING if self.of_weight(Weight.NORMAL) else DiagnosisVerdict.OK

    def add(self, found: Iterable[Finding], names: Sequence[str] = ()) -> None:
        for finding in found:
            same = (each for each in self.findings if (each.id, each.weight) == (finding.id, finding.weight))
            if (kept := next(same, finding)) is finding:
                self.findings.append(finding)
            kept.pods += names


def diagnose(snapshot: Snapshot, target: Target, pools: Sequence[Pool] = ()) -> Diagnosis:
    """`pools` are the inventory's, if there is one. InputError if the target is not there."""
    stack, diagnosis = ObservedStack(snapshot, pools), Diagnosis(target)
    item = snapshot.peek(target.kind, target.name, target.namespace) if target.kind else None
    if item and target.kind is kinds.POD:
        case = PodContext(stack, item)
        diagnosis.state, diagnosis.asks = _state(case), _asks(case)
        _examine(case, diagnosis, [case.name])
    elif (members := owners.owned(snapshot, target, kinds.POD)) or item:
        _examine_workload(stack, item, members, diagnosis)
    elif target.kind is kinds.POD and (eviction := running.evicted_by_kai(snapshot, target)):
        diagnosis.state = "is gone"
        diagnosis.add([eviction], [target.name])
    else:
        raise _absence(snapshot, target)
    diagnosis.not_seen |= dict.fromkeys(str(snapshot.lack(scope)) for scope in sorted(snapshot.refused))
    return diagnosis


def _judge(
    rules: Iterable[DiagnosisRule], subject: PodContext | Workload, not_seen: dict[str, None]
) -> list[Finding]:
    found: list[Finding] = []
    for rule in rules:
        if rule.is_last_resort and any(each.weight is not Weight.WARNING for each in found):
            continue
        try:
            finding = rule.judge(subject)
        except NotInSnapshot as lack:
            not_seen[str(lack)] = None
            continue
        if finding:
            finding.id = rule.id
            found.append(finding)
            if rule.is_final:
                break
    return found


def _examine(case: PodContext, diagnosis: Diagnosis, names: Sequence[str]) -> None:
    found = _judge((rule for rule in POD_RULES if case.stage in rule.stages), case, case.not_seen)
    diagnosis.add(found, names)
    if case.stage in UNPLACED and all(each.weight is Weight.WARNING for each in found):
        if case.is_for_kai and not case.said:
            case.attempt(lambda: case.snapshot.find(kinds.BIND_REQUEST, case.name, case.namespace), None)
        age = lasting(case.snapshot.age(case.pod))
        silence = f"{case.scheduler} has said nothing about {case.name} in {age}."
        progress = f"KAI chose {case.bind_node} for {case.name}, and has not put it there."
        diagnosis.unexplained += [progress] if case.stage is Stage.BINDING else case.testimony or [silence]
    diagnosis.not_seen |= case.not_seen
    diagnosis.assumed |= case.assumed


def _examine_workload(
    stack: ObservedStack, item: Tree | None, members: list[Tree], diagnosis: Diagnosis
) -> None:
    snapshot, target = stack.snapshot, diagnosis.target
    living = [pod for pod in members if not pods.has_ended(pod) and not objects.is_deleting(pod)]
    ready = sum(objects.holds(pod, "Ready") for pod in living)
    diagnosis.state = f"has {count(len(living), 'pod')}, {ready} Ready"
    sample = members[0] if members else None
    if item:
        children = [
            each for kind in (kinds.REPLICA_SET, kinds.JOB) for each in owners.owned(snapshot, target, kind)
        ]
        workload = Workload(stack, item, children, members)
        diagnosis.state += f", and wants {workload.wanted}"
        diagnosis.add(_judge(WORKLOAD_RULES, workload, diagnosis.not_seen))
        if not living:
            sample = _from_template(workload)
            rules = (rule for rule in TEMPLATE_RULES if Stage.WAITING in rule.stages)
            diagnosis.add(_judge(rules, PodContext(stack, sample), diagnosis.not_seen))
        _account_for_missing_pods(workload, living, diagnosis)
        if not (living or workload.wanted or workload.failed_job):
            members = []  # it is complete or at rest, whatever became of its earlier tries
    if not living:  # only the last of the ended ones matters
        living = sorted(members, key=snapshot.age)[:1]
    groups = _alike(snapshot, living)
    for group in groups[:MOST_SAMPLES]:
        _examine(PodContext(stack, group[0]), diagnosis, [objects.name(pod) for pod in group])
    if left := sum(map(len, groups[MOST_SAMPLES:])):
        diagnosis.not_seen[f"{count(left, 'more pod')} of the workload: ask about them by name"] = None
    if sample := (groups[0][0] if groups else sample):
        diagnosis.asks = _asks(PodContext(stack, sample))


def _account_for_missing_pods(workload: Workload, living: list[Tree], diagnosis: Diagnosis) -> None:
    snapshot, namespace = workload.stack.snapshot, diagnosis.target.namespace
    if len(living) >= workload.wanted:
        return
    if not snapshot.is_whole(kinds.POD, namespace):
        diagnosis.not_seen[str(snapshot.lack(Scope("Pod", namespace)))] = None
        if not living:
            diagnosis.state = f"wants {count(workload.wanted, 'pod')}, and counts {workload.ready} Ready"
    is_ordered = workload.item["kind"] == "StatefulSet" and not all(
        objects.holds(pod, "Ready") for pod in living
    )
    if workload.ready < workload.wanted and not is_ordered:
        diagnosis.unexplained.append(
            f"Nothing that was seen accounts for {count(workload.wanted - len(living), 'pod')}."
        )
        try:
            snapshot.every(kinds.EVENT, namespace)
        except NotInSnapshot as lack:
            diagnosis.not_seen[str(lack)] = None


def _from_template(workload: Workload) -> Tree:
    """The pod that it would create."""
    item = workload.item
    owner = {"apiVersion": item["apiVersion"], "kind": item["kind"], "name": objects.name(item)}
    own = {"name": objects.name(item), "namespace": objects.namespace(item), "ownerReferences": [owner]}
    metadata = workload.template.get("metadata", {}) | own
    return {"kind": "Pod", "metadata": metadata, "spec": workload.template.get("spec", {})}


def _alike(snapshot: Snapshot, members: list[Tree]) -> list[list[Tree]]:
    """Pods in the same plight, those without a node first and the healthy last."""
    groups: dict[object, list[Tree]] = {}
    for pod in sorted(members, key=lambda each: (bool(dig(each, "spec.nodeName")), not pods.trouble(each))):
        node = snapshot.peek(kinds.NODE, dig(pod, "spec.nodeName", ""))
        plight = (
            pods.trouble(pod),
            str(Request.of(pod)),
            dig(owners.owner_of(pod), "name"),
            *(objects.condition(pod, each).get("status") for each in (BOUND_CONDITION, "DisruptionTarget")),
            bool(pods.groups_of(pod)),
            bool(running.bare_devices(pod)),
            node
            and (
                overbooking_fault(node),
                objects.holds(node, "Ready"),
                MEMORY_LABEL in objects.labels(node),
            ),
        )
        groups.setdefault(plight, []).append(pod)
    return list(groups.values())


def _state(case: PodContext) -> str:
    phase = dig(case.pod, "status.phase", "Pending")
    if objects.is_deleting(case.pod):
        return "is being deleted"
    if phase in ("Succeeded", "Failed"):
        return f"has {phase.lower()}"
    age = case.snapshot.age(case.pod)
    least = "at least " if case.snapshot.is_from_kubectl else ""
    place = f" on {case.node_name}" if case.node_name else ""
    return f"is {phase}{place}" + (f", {least}{lasting(age)} old" if age else "")


def _asks(case: PodContext) -> str:
    if not case.is_for_kai:
        return f"{Request(case.request.resources)}, from {case.scheduler}"
    try:
        return f"{case.request}, in the queue {case.queue_name}"
    except NotInSnapshot:
        return str(case.request)


def _absence(snapshot: Snapshot, target: Target) -> Exception:
    kind, place = target.kind or kinds.POD, target.namespace
    asked = Scope(kind.kind, place, target.name if target.kind else "")
    if not (snapshot.is_from_kubectl or asked in snapshot.covered or snapshot.is_whole(kind, place)):
        return ClusterError(f"cannot tell about {target}: could not see {snapshot.lack(asked)}")
    if target.kind is None:
        return InputError(f"no pod that was seen in {place} is owned by a {target.word} named {target.name}")
    names = [objects.full_name(each) for each in snapshot.seen(kind)]
    where = "the files hold no" if snapshot.is_from_kubectl else "there is no"
    return InputError(f"{where} {target}.{did_you_mean(f'{place}/{target.name}', names)}")
