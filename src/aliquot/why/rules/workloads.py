"""These rules find why a workload lacks pods: the API server refuses them, or its controller has given up."""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from aliquot.cluster import pods
from aliquot.cluster.admission import KAI_REFUSAL
from aliquot.kube import kinds
from aliquot.kube.failures import WEBHOOK_UNREACHABLE
from aliquot.kube.kinds import Kind
from aliquot.model.finding import Finding, Level
from aliquot.model.modes import Mode
from aliquot.upstream import kai_messages, kube_messages
from aliquot.upstream.kube_messages import MISSING_RUNTIME_CLASS
from aliquot.upstream.pod_keys import REVISION_ANNOTATION
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why.findings import quoted, rule
from aliquot.why.owners import owner_of
from aliquot.why.pod_context import PodContext
from aliquot.why.stack import ObservedStack


@dataclass
class Workload:
    """A Deployment, Job or other workload, with the objects that it owns."""

    stack: ObservedStack
    item: Tree
    children: list[Tree]
    """Its ReplicaSets or Jobs."""
    pods: list[Tree]

    @property
    def template(self) -> Tree:
        found: Tree = dig(self.item, "spec.template") or dig(self.item, "spec.jobTemplate.spec.template", {})
        return found

    @cached_property
    def next_pod(self) -> PodContext:
        """The pod that the workload would create, and for a CronJob the Job between the two."""
        job = None
        if self.item["kind"] == "CronJob":
            job = _made_by(self.item, kinds.JOB, dig(self.item, "spec.jobTemplate", {}))
        return PodContext(self.stack, _made_by(job or self.item, kinds.POD, self.template), job)

    @cached_property
    def next_queue(self) -> str | None:
        """The queue that KAI will give its next pod, if it is at rest now and is not a Job that has ended."""
        if self.item["kind"] == "Job" or self.wanted or not all(map(pods.has_ended, self.pods)):
            return None
        return self.next_pod.queue_name if self.next_pod.is_for_kai else None

    @cached_property
    def current(self) -> Tree | None:
        """The ReplicaSet of a Deployment's present template. After a rollback it is not the youngest."""

        def rank(child: Tree) -> tuple[int, timedelta]:
            revision = objects.annotations(child).get(REVISION_ANNOTATION, "")
            return int(revision) if revision.isdecimal() else 0, -self.stack.snapshot.age(child)

        return max(self.children, key=rank, default=None) if self.item["kind"] == "Deployment" else None

    def is_outdated(self, pod: Tree) -> bool:
        """Return whether a pod belongs to one of the Deployment's old ReplicaSets."""
        return self.current is not None and dig(owner_of(pod), "name") != objects.name(self.current)

    @property
    def wanted_of_template(self) -> int:
        """How many pods of the present template should be alive now. A rollout raises that number step by step."""
        is_rolling = any(self.is_outdated(pod) and not pods.has_ended(pod) for pod in self.pods)
        return int(dig(self.current, "spec.replicas", self.wanted)) if is_rolling else self.wanted

    @property
    def wanted(self) -> int:
        """How many pods should be alive now."""
        item = self.item
        if item["kind"] == "CronJob":
            return sum(Workload(self.stack, job, [], []).wanted for job in self.children)
        if item["kind"] == "Job":
            if dig(item, "spec.suspend") or objects.holds(item, "Complete") or objects.holds(item, "Failed"):
                return 0
            at_once, done = dig(item, "spec.parallelism", 1), dig(item, "status.succeeded", 0)
            return max(int(min(at_once, dig(item, "spec.completions", 0 if done else at_once) - done)), 0)
        if item["kind"] == "DaemonSet":
            return int(dig(item, "status.desiredNumberScheduled", 0))
        return int(dig(item, "spec.replicas", 1))

    @property
    def ready(self) -> int:
        """The number of Ready pods by the workload's own status, where each kind has another name for it."""
        if self.item["kind"] == "CronJob":
            return sum(Workload(self.stack, job, [], []).ready for job in self.children)
        return self._counted("readyReplicas", "ready", "numberReady")

    @property
    def failed_job(self) -> Tree | None:
        """The Job itself, or a CronJob's latest, if that has failed."""
        jobs = self.children if self.item["kind"] == "CronJob" else [self.item]
        latest = min(jobs, key=self.stack.snapshot.age, default=None)
        return latest if latest and objects.holds(latest, "Failed") else None

    @property
    def is_short(self) -> bool:
        """Whether it has too few pods. Its own status counts too, since its pods may not have been seen."""
        maker = Workload(self.stack, self.current, [], []) if self.current else self
        counted = maker._counted("replicas", "active", "currentNumberScheduled")
        living = sum(not (pods.has_ended(pod) or self.is_outdated(pod)) for pod in self.pods)
        return max(living, counted) < self.wanted_of_template

    @cached_property
    def refusal(self) -> str:
        """Why a pod could not be created. A condition is current; an event counts only while pods are lacking."""
        snapshot = self.stack.snapshot
        # A Deployment repeats the failure of any of its ReplicaSets, even of an old one.
        makers = [self.current] if self.current else [self.item, *sorted(self.children, key=snapshot.age)]
        for maker in makers:
            if objects.holds(maker, "ReplicaFailure"):
                return str(objects.condition(maker, "ReplicaFailure").get("message", "no reason given"))
        events = [
            event for maker in makers[:2] for event in snapshot.events(maker, kube_messages.FAILED_CREATE)
        ]
        return str(events[0].get("message", "")) if events and self.is_short else ""

    def refused(self, pattern: str | re.Pattern[str], message: str, next_step: str) -> Finding | None:
        """Return a finding with this message and next step if the refusal of a pod matches the pattern."""
        matches = self.refusal and re.search(pattern, self.refusal)
        return (
            Finding(message, next_step, details=(quoted("FailedCreate", self.refusal),)) if matches else None
        )

    def _counted(self, *keys: str) -> int:
        return max(int(dig(self.item, f"status.{key}", 0)) for key in keys)


def _made_by(owner: Tree, kind: Kind, template: Tree) -> Tree:
    """Return the object that an owner would make from a template, under the owner's own name."""
    name = objects.name(owner)
    metadata = template.get("metadata", {}) | {
        "name": name,
        "namespace": objects.namespace(owner),
        "ownerReferences": [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name}],
    }
    made = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}
    return made | {"spec": template.get("spec", {})}


@rule("workload-suspended")
def suspended(workload: Workload) -> Finding | None:
    item = workload.item
    field = next((key for key in ("suspend", "paused") if dig(item, f"spec.{key}")), None)
    if not field or objects.holds(item, "Complete") or objects.holds(item, "Failed"):
        return None
    has_pods = field == "paused" and (workload.ready or any(not pods.has_ended(pod) for pod in workload.pods))
    effect = "no change to its template is rolled out" if has_pods else "it starts no pods"
    return Finding(
        f"The {item['kind']} is {'suspended' if field == 'suspend' else field}, so {effect}.",
        f"Set spec.{field} to false. If a controller such as Kueue has set it, ask that controller why it waits.",
        Level.WARNING if has_pods else Level.BLOCKER,
    )


@rule("no-pods-wanted")
def wants_none(workload: Workload) -> Finding | None:
    item, kind = workload.item, workload.item["kind"]
    if kind == "DaemonSet" and dig(item, "status.desiredNumberScheduled") == 0:
        return Finding(
            "The DaemonSet has no node to run on.",
            "Check its nodeSelector, affinity and tolerations, unless those nodes are scaled to zero.",
            Level.WARNING,
        )
    field = "parallelism" if kind == "Job" else "replicas"
    if dig(item, f"spec.{field}") != 0 or objects.holds(item, "Complete") or objects.holds(item, "Failed"):
        return None
    return Finding(
        f"The {kind} is scaled to zero, so it starts no pods.",
        f"Raise spec.{field}, unless an autoscaler does that on demand.",
        Level.BLOCKER if kind == "Job" else Level.WARNING,
    )


@rule("queue-missing")
def next_queue_missing(workload: Workload) -> Finding | None:
    name, kind = workload.next_queue, workload.item["kind"]
    if name is None or (name and workload.stack.snapshot.get(kinds.QUEUE, name)):
        return None
    return Finding(
        f"The {kind}'s next pod will not start, because its queue, {name or 'whose name is empty'}, does not exist.",
        f"Name another with the label {workload.stack.kai.queue_label}"
        + (f", or add {name} to aliquot_queues." if name else "."),
    )


@rule("runtime-class-missing")
def runtime_class_missing(workload: Workload) -> Finding | None:
    named = dig(workload.template, "spec.runtimeClassName")
    snapshot = workload.stack.snapshot
    if match := MISSING_RUNTIME_CLASS.search(workload.refusal):
        name, evidence = match[1], [quoted("FailedCreate", workload.refusal)]
    elif (
        named and workload.is_short and not workload.refusal and not snapshot.get(kinds.RUNTIME_CLASS, named)
    ):
        name, evidence = named, []
    else:
        return None
    policies = snapshot.seen(kinds.CLUSTER_POLICY)
    drop = (
        "remove runtimeClassName from the template"
        if named
        else 'set admission.gpuFractionRuntimeClassName: "" for KAI'
    )
    evidence.append("The pod template names it." if named else "KAI's admission adds it to fraction pods.")
    if any(dig(policy, "spec.cdi.nriPluginEnabled") for policy in policies):
        evidence.append("The ClusterPolicy turns the NRI plugin on, which deletes the runtime classes.")
        fix = f"No class is needed with NRI: {drop}."
    else:
        if not policies and snapshot.is_complete(kinds.CLUSTER_POLICY):
            evidence.append("There is no ClusterPolicy, so no GPU Operator creates it.")
        fix = f"Install the GPU Operator, which creates the class nvidia. If the nodes need no class, {drop}."
    return Finding(
        f"Its pods are refused, because the RuntimeClass {name} does not exist.", fix, details=tuple(evidence)
    )


@rule("sharing-disabled")
def sharing_disabled(workload: Workload) -> Finding | None:
    is_off = workload.stack.mode is Mode.DISABLED and pods.asks_for_fraction(workload.template)
    return workload.refused(
        KAI_REFUSAL if is_off else kai_messages.SHARING_DISABLED,
        "Its pods ask for a part of a GPU, and GPU sharing is off.",
        "Ask for a whole nvidia.com/gpu, or change aliquot_sharing_mode.",
    )


@rule("webhook-down")
def webhook_down(workload: Workload) -> Finding | None:
    return workload.refused(
        WEBHOOK_UNREACHABLE,
        "Its pods are refused, because an admission webhook does not answer.",
        f"Bring that service back. KAI's is the Deployment admission in {workload.stack.kai.namespace}. If it was "
        "uninstalled, delete its webhook configuration.",
    )


@rule("request-invalid", last_resort=True)
def request_invalid(workload: Workload) -> Finding | None:
    return workload.refused(
        KAI_REFUSAL,
        "KAI's admission refuses the request of its pods.",
        'Correct the request. A pod asks in one way: gpu-fraction: "0.5", gpu-memory: "4096", or nvidia.com/gpu, '
        "and the first two need GPU sharing to be on.",
    )


@rule("pod-security")
def pod_security(workload: Workload) -> Finding | None:
    return workload.refused(
        kube_messages.POD_SECURITY_VIOLATION,
        "Its pods break the Pod Security level of their namespace.",
        "Remove what the message names. HamiCore adds a hostPath volume to a fraction, which needs privileged.",
    )


@rule("resource-quota")
def resource_quota(workload: Workload) -> Finding | None:
    return workload.refused(
        kube_messages.RESOURCE_QUOTA,
        "A ResourceQuota of the namespace refuses its pods. That quota is separate from KAI's queues.",
        "Raise the ResourceQuota, or change the pod's requests.",
    )


@rule("pod-refused", last_resort=True)
def pod_refused(workload: Workload) -> Finding | None:
    return workload.refused(
        "", "The API server refuses its pods.", "Correct the template as the message says."
    )


@rule("job-failed")
def job_failed(workload: Workload) -> Finding | None:
    if (job := workload.failed_job) is None:
        return None
    failure = objects.condition(job, "Failed")
    which = "The Job" if job is workload.item else f"Its latest Job, {objects.name(job)},"
    words = quoted(failure.get("reason", "Failed"), failure.get("message", ""))
    return Finding(
        f"{which} has failed, and starts no more pods.",
        "Fix what failed, and create it again.",
        details=(words,),
    )
