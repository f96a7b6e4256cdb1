"""One pod, and the objects around it. A property raises NotSeen where the snapshot cannot tell."""

import re
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar

from aliquot.cluster import pods
from aliquot.kube import kinds
from aliquot.kube.kinds import Kind
from aliquot.upstream.object_names import DEFAULT_QUEUE, DEFAULT_SCHEDULER
from aliquot.upstream.pod_keys import BOUND_CONDITION, POD_GROUP_ANNOTATION
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why import kept_fields, owners, selection
from aliquot.why.findings import Stage, quoted
from aliquot.why.request import Request
from aliquot.why.snapshot import NOT_IN_FILES, NotInSnapshot, Scope
from aliquot.why.stack import ObservedStack

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/common_info/pod_errors.go
# Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/types.go
_NODE_COUNTS = re.compile(r"(\d+) node\(s\)|0/(\d+) nodes")
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/actions/common/allocate.go
_PREAMBLE = re.compile(r"^Resources were not found for pod \S+ due to: ")

# The reason of a PodGroup that its queues let through, and that no node takes.
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/podgroup_info/job_info.go
NO_NODE = "PodSchedulingErrors"

_T = TypeVar("_T")
_U = TypeVar("_U")


class PodContext:
    def __init__(self, stack: ObservedStack, pod: Tree) -> None:
        self.stack, self.snapshot, self.pod = stack, stack.snapshot, pod
        self.name, self.namespace = objects.name(pod), objects.namespace(pod)
        self.request = Request.of(pod)
        self.scheduler: str = dig(pod, "spec.schedulerName", DEFAULT_SCHEDULER)
        self.group_name = objects.annotations(pod).get(POD_GROUP_ANNOTATION)
        self.is_for_kai = self.scheduler == stack.scheduler_name or self.group_name is not None
        self.node_name: str | None = dig(pod, "spec.nodeName")
        self.terms = selection.terms_of(pod)
        self.not_seen: dict[str, None] = {}
        self.assumed: dict[str, None] = {}
        self.memo: dict[object, Any] = {}

    def attempt(self, look: Callable[[], _T], otherwise: _U) -> _T | _U:
        """Go on without something that was not seen, and note that."""
        try:
            return look()
        except NotInSnapshot as lack:
            self.not_seen[str(lack)] = None
            return otherwise

    def listed(self, kind: Kind, namespace: str = "") -> list[Tree]:
        """A whole list; or, with a note, an empty one."""
        return self.attempt(lambda: self.snapshot.every(kind, namespace), None) or []

    def assume_whole(self, what: str, found: list[Tree]) -> None:
        if self.snapshot.is_from_kubectl:
            self.assumed[f"the files hold all {what}, which is {len(found)}"] = None

    @cached_property
    def stage(self) -> Stage:
        if dig(self.pod, "status.phase") == "Succeeded":
            return Stage.DONE
        if self.node_name or pods.has_ended(self.pod):
            return Stage.PLACED
        return Stage.BINDING if self.bind_request or self.bind_failure else Stage.WAITING

    @property
    def node(self) -> Tree | None:
        return self.snapshot.find(kinds.NODE, self.node_name) if self.node_name else None

    @cached_property
    def nodes(self) -> list[Tree]:
        """All of them. Files are believed to hold all unless something in them shows otherwise."""
        found = self.snapshot.every(kinds.NODE)
        if self.snapshot.is_from_kubectl:
            counted = max((int(one or other) for one, other in _NODE_COUNTS.findall(self.said)), default=0)
            if counted > len(found) or self.stack.occupants.keys() - set(map(objects.name, found)):
                raise NotInSnapshot(f"some of the Nodes: {NOT_IN_FILES}")
        return found

    @property
    def group(self) -> Tree | None:
        if not self.group_name:
            return None
        return self.snapshot.find(kinds.POD_GROUP, self.group_name, self.namespace)

    @property
    def seen_group(self) -> Tree | None:
        return self.snapshot.peek(kinds.POD_GROUP, self.group_name or "", self.namespace)

    @cached_property
    def gang(self) -> list[Tree]:
        """The living pods seen in its PodGroup."""
        return [
            pod
            for pod in self.snapshot.seen(kinds.POD, self.namespace)
            if self.group_name
            and objects.annotations(pod).get(POD_GROUP_ANNOTATION) == self.group_name
            and not pods.has_ended(pod)
        ] or [self.pod]

    @cached_property
    def owners(self) -> list[Tree]:
        """Those that were seen, the nearest first."""
        return [owner for _, owner in owners.lineage(self.snapshot, self.pod) if owner]

    @cached_property
    def queue_name(self) -> str:
        """By its PodGroup, or else by the rule with which KAI fills that in."""
        if queue := dig(self.seen_group, "spec.queue"):
            return str(queue)
        top = self.pod
        for reference, owner in owners.lineage(self.snapshot, self.pod):
            if owner is None:  # its label would win over the pod's
                if self.group_name:
                    raise self.snapshot.lack(Scope("PodGroup", self.namespace, self.group_name))
                raise self.snapshot.lack(Scope(reference["kind"], self.namespace, reference["name"]))
            top = owner
        labels = objects.labels(self.pod) | objects.labels(top)
        # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/constants/constants.go
        return labels.get(self.stack.queue_label) or labels.get("project") or DEFAULT_QUEUE

    @cached_property
    def reasons(self) -> list[Tree]:
        """The scheduler's reasons on the PodGroup, where it repeats them, each once."""
        conditions = dig(self.seen_group, "status.schedulingConditions", [])
        found = [reason for condition in conditions for reason in condition.get("reasons", [])]
        return list({(reason.get("reason"), reason.get("message")): reason for reason in found}.values())

    def has_reason(self, *reasons: str) -> bool:
        """Return whether the PodGroup gives one of these reasons. Unlike a message, a reason is part of KAI's API."""
        return any(each.get("reason") in reasons for each in self.reasons)

    @cached_property
    def said(self) -> str:
        """What the scheduler has said against the pod, there or on its PodGroup."""
        condition = objects.condition(self.pod, "PodScheduled")
        on_pod = condition.get("message", "") if condition.get("status") == "False" else ""
        lines = (line.strip() for line in on_pod.splitlines())
        text = " ".join(dict.fromkeys(line for line in lines if line))
        for reason in self.reasons:
            more = _PREAMBLE.sub("", " ".join(reason.get("message", "").split()))
            if more.rstrip(".") not in text:
                text += f" {more}"
        return text.strip()

    @property
    def testimony(self) -> list[str]:
        return [quoted("KAI" if self.is_for_kai else self.scheduler, self.said)] if self.said else []

    @cached_property
    def bind_request(self) -> Tree | None:
        found = self.snapshot.peek(kinds.BIND_REQUEST, self.name, self.namespace)
        uid = dig(self.pod, "metadata.uid")
        is_stale = found and uid and dig(owners.owner_of(found), "uid", uid) != uid
        return None if is_stale else found

    @cached_property
    def bind_failure(self) -> str:
        """The binder's last complaint, unless the scheduler has turned the pod down since."""
        if reason := dig(self.bind_request, "status.reason"):
            return str(reason)
        bound, scheduled = (objects.condition(self.pod, each) for each in (BOUND_CONDITION, "PodScheduled"))
        if bound.get("status") != "False":
            return ""
        times = [
            kept_fields.moment(each.get("lastTransitionTime", "1970-01-01")) for each in (bound, scheduled)
        ]
        is_overtaken = scheduled.get("status") == "False" and times[1] > times[0] and not self.bind_request
        return "" if is_overtaken else str(bound.get("message") or bound.get("reason") or "")

    @property
    def bind_node(self) -> str | None:
        # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/controllers/bindrequest_controller.go
        named = re.search(r"to node ([a-z0-9.-]+)", self.bind_failure)
        return dig(self.bind_request, "spec.selectedNode") or (named[1] if named else None)


def once(work: Callable[[PodContext], _T]) -> Callable[[PodContext], _T]:
    """Several rules ask the same of a case. Work it out for the first."""

    @wraps(work)
    def remembered(case: PodContext) -> _T:
        if work not in case.memo:
            case.memo[work] = work(case)
        result: _T = case.memo[work]
        return result

    return remembered
