"""A PodContext is what a rule is given: one pod and the objects around it."""

import re
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar

from aliquot.cluster import pods
from aliquot.cluster.gpu_requests import effective_requests, read_gpu_request
from aliquot.kube import kinds
from aliquot.kube.kinds import Kind
from aliquot.upstream import kai_messages, kube_messages
from aliquot.upstream.object_names import DEFAULT_SCHEDULER
from aliquot.upstream.pod_keys import BOUND_CONDITION, POD_GROUP_ANNOTATION
from aliquot.upstream.queue_choice import chosen_queue
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why import owners, selection
from aliquot.why.field_shapes import parse_time
from aliquot.why.findings import Stage, quote_event, quoted
from aliquot.why.snapshot import NOT_IN_FILES, NotInSnapshot
from aliquot.why.stack import ObservedStack

_T = TypeVar("_T")
_SILENT_FAILURE = f"it set {BOUND_CONDITION} on a pod that has no node, as it does after a repeated failure"


class PodContext:
    """One pod and the objects around it. A property raises NotInSnapshot if the snapshot lacks what it needs."""

    def __init__(self, stack: ObservedStack, pod: Tree, future_owner: Tree | None = None) -> None:
        """`future_owner` is the object that will own a pod, where neither exists yet, such as a CronJob's next Job."""
        self.stack, self.snapshot, self.pod = stack, stack.snapshot, pod
        self._future_owner = future_owner
        self.kai, self.installed, self.attempt = stack.kai, stack.installed, stack.attempt
        self.age = self.snapshot.age(pod)
        self.name, self.namespace = objects.name(pod), objects.namespace(pod)
        self.request = read_gpu_request(pod)
        self.resources = effective_requests(pod)
        """All that the pod requests of a node, in cores, bytes and devices."""
        self.scheduler: str = dig(pod, "spec.schedulerName", DEFAULT_SCHEDULER)
        self.group_name = objects.annotations(pod).get(POD_GROUP_ANNOTATION)
        self.is_for_kai = self.scheduler == self.kai.scheduler_name or self.group_name is not None
        self.node_name: str | None = dig(pod, "spec.nodeName")
        self.terms = selection.terms_of(pod)
        self.cache: dict[object, Any] = {}

    def list_or_empty(self, kind: Kind, namespace: str = "") -> list[Tree]:
        """Return a complete list. If it was not seen, note that and return an empty one."""
        return self.attempt(lambda: self.snapshot.list(kind, namespace), None) or []

    def assume_complete(self, what: str, found: list[Tree]) -> None:
        """Note that the diagnosis takes kubectl's output to hold all objects of a kind."""
        if self.snapshot.is_from_kubectl:
            self.stack.assumed[f"the files hold all {what}, which is {len(found)}"] = None

    def quote_events(self, most: int) -> tuple[str, ...]:
        """Return the pod's latest events as lines of evidence."""
        return tuple(map(quote_event, self.snapshot.events(self.pod)[:most]))

    @cached_property
    def stage(self) -> Stage:
        if dig(self.pod, "status.phase") == "Succeeded":
            return Stage.DONE
        if self.node_name or pods.has_ended(self.pod):
            return Stage.PLACED
        return Stage.BINDING if self.bind_request or self.bind_failure else Stage.WAITING

    @property
    def node(self) -> Tree | None:
        return self.snapshot.get(kinds.NODE, self.node_name) if self.node_name else None

    @cached_property
    def nodes(self) -> list[Tree]:
        """All nodes. Files are taken to hold all unless something in them shows otherwise."""
        found = self.snapshot.list(kinds.NODE)
        if self.snapshot.is_from_kubectl:
            patterns = (kai_messages.NODE_COUNT, kube_messages.NODE_COUNT)
            counts = [int(number) for each in patterns for number in each.findall(self.scheduler_message)]
            unlisted = self.stack.occupants.keys() - set(map(objects.name, found))
            if unlisted or max(counts, default=0) > len(found):
                raise NotInSnapshot(f"some of the Nodes: {NOT_IN_FILES}")
        return found

    @property
    def group(self) -> Tree | None:
        if not self.group_name:
            return None
        return self.snapshot.get(kinds.POD_GROUP, self.group_name, self.namespace)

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
        """The pod's owners that were seen, the nearest first."""
        chain = owners.owner_chain(self.snapshot, self._future_owner or self.pod)
        return list(filter(None, [self._future_owner, *(owner for _, owner in chain)]))

    @cached_property
    def grouped_by(self) -> Tree:
        """The object whose labels and annotations KAI gives to the PodGroup, as far as the owners were seen.

        That is the top owner, or a bare pod itself. Under a CronJob it is the Job.
        """
        # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/cronjobs/crobjob-grouper.go
        if [each["kind"] for each in self.owners[-2:]] == [kinds.JOB.kind, kinds.CRON_JOB.kind]:
            return self.owners[-2]
        return self._top_seen

    @property
    def _top_seen(self) -> Tree:
        return self.owners[-1] if self.owners else self.pod

    @cached_property
    def queue_name(self) -> str:
        """The queue that the PodGroup names, or else the one that KAI will choose for it."""
        if queue := dig(self.seen_group, "spec.queue"):
            return str(queue)
        unseen = owners.owner_of(self._top_seen)
        if unseen and unseen["kind"] != kinds.CRON_JOB.kind:  # its label would win
            if self.group_name:
                raise self.snapshot.not_seen_error("PodGroup", self.namespace, self.group_name)
            raise self.snapshot.not_seen_error(unseen["kind"], self.namespace, unseen["name"])
        keys = self.kai.queue_label, self.kai.node_pool_label
        return chosen_queue(objects.labels(self.grouped_by), objects.labels(self.pod), *keys)

    @cached_property
    def shard(self) -> str:
        """The value of KAI's node-pool label that the PodGroup has or will get. The default shard's is empty."""
        group = self.seen_group
        sources = [group] if group and self.stack.shard_of(group) else [self.grouped_by, self.pod]
        return next(filter(None, map(self.stack.shard_of, sources)), "") if self.is_for_kai else ""

    @cached_property
    def reasons(self) -> list[Tree]:
        """The scheduler's reasons on the PodGroup, without repeats."""
        conditions = dig(self.seen_group, "status.schedulingConditions", [])
        found = [reason for condition in conditions for reason in condition.get("reasons", [])]
        return list({(reason.get("reason"), reason.get("message")): reason for reason in found}.values())

    def has_reason(self, *reasons: str) -> bool:
        """Return whether the PodGroup gives one of these reasons. Unlike a message, a reason is part of KAI's API."""
        return any(each.get("reason") in reasons for each in self.reasons)

    @cached_property
    def scheduler_message(self) -> str:
        """The scheduler's messages on the pod and on its PodGroup, as one line."""
        condition = objects.condition(self.pod, "PodScheduled")
        on_pod = condition.get("message", "") if condition.get("status") == "False" else ""
        lines = (line.strip() for line in on_pod.splitlines())
        text = " ".join(dict.fromkeys(line for line in lines if line))
        for reason in self.reasons:
            more = kai_messages.POD_GROUP_PREAMBLE.sub("", " ".join(reason.get("message", "").split()))
            if more.rstrip(".") not in text:
                text += f" {more}"
        return text.strip()

    def scheduler_says(self, *patterns: re.Pattern[str]) -> bool:
        """Return whether the scheduler's message matches any of the patterns."""
        return any(pattern.search(self.scheduler_message) for pattern in patterns)

    @property
    def scheduler_evidence(self) -> list[str]:
        """The scheduler's message as a line of evidence, if there is one."""
        author = "KAI" if self.is_for_kai else self.scheduler
        return [quoted(author, self.scheduler_message)] if self.scheduler_message else []

    @cached_property
    def bind_request(self) -> Tree | None:
        found = self.snapshot.peek(kinds.BIND_REQUEST, self.name, self.namespace)
        uid = dig(self.pod, "metadata.uid")
        is_stale = found and uid and dig(owners.owner_of(found), "uid", uid) != uid
        return None if is_stale else found

    @cached_property
    def bind_failure(self) -> str:
        """The binder's last error. It is empty if the scheduler has refused the pod since."""
        if reason := dig(self.bind_request, "status.reason"):
            return str(reason)
        bound, scheduled = (objects.condition(self.pod, each) for each in (BOUND_CONDITION, "PodScheduled"))
        if not bound or self.node_name:
            return ""
        times = [parse_time(each.get("lastTransitionTime", "1970-01-01")) for each in (bound, scheduled)]
        if scheduled.get("status") == "False" and times[1] > times[0] and not self.bind_request:
            return ""
        if bound.get("status") == "False":
            return str(bound.get("message") or bound.get("reason") or "")
        # When the same BindRequest fails a second time, the binder sets the condition to True. The event remains.
        errors = self.snapshot.events(self.pod, kai_messages.BINDING_ERROR)
        return str(errors[0].get("message", "")) if errors else _SILENT_FAILURE

    @property
    def bind_node(self) -> str | None:
        """The node that KAI chose for the pod."""
        named = kai_messages.BIND_NODE.search(self.bind_failure)
        return dig(self.bind_request, "spec.selectedNode") or (named[1] if named else None)


def per_context(function: Callable[[PodContext], _T]) -> Callable[[PodContext], _T]:
    """Cache a function's result on the context, since several rules need the same one."""

    @wraps(function)
    def cached(context: PodContext) -> _T:
        if function not in context.cache:
            context.cache[function] = function(context)
        result: _T = context.cache[function]
        return result

    return cached
