"""Finds the reasons not to evict a fraction that lacks its cap. Nothing here writes to the cluster."""

from collections.abc import Iterator
from functools import cached_property, partial

from aliquot.cluster import pods
from aliquot.cluster.admission import Admission, dry_run
from aliquot.cluster.caps import CapCause
from aliquot.cluster.caps.judgement import remedies_for
from aliquot.cluster.caps.limits import keyed_mib
from aliquot.cluster.caps.reading import judge_admitted
from aliquot.cluster.gpu_requests import container_name
from aliquot.cluster.nodes import pool_of
from aliquot.cluster.proofs.coverage import FractionStart
from aliquot.cluster.queue_use import BindingRules
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.model.queues import UNLIMITED
from aliquot.model.spec import KAI_SCHEDULER, PoolKind, QueueBinding
from aliquot.restarts.model import ExposureKind, HoldCode, ListedFraction, RestartHold
from aliquot.restarts.view import RestartView
from aliquot.restarts.workloads import PodWorkload
from aliquot.suite.next_pod.trials import Trials
from aliquot.upstream import pod_keys
from aliquot.upstream.kube_messages import EXCEEDED_QUOTA
from aliquot.upstream.object_names import BINDER_CDI_ARGUMENT, BINDER_PLUGINS
from aliquot.util import objects, quantity
from aliquot.util.masking import scrub
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some
from aliquot.values import tenancy
from aliquot.why import selection
from aliquot.why.live_queues import ancestry

_SEE_CONFORM = "`aliquot conform` names the cause. Fix it, and run this again."


class HoldFinder:
    """Finds the holds on the pods of one view. It makes the dry runs once for each workload."""

    def __init__(self, view: RestartView) -> None:
        self._view = view
        self._trials: dict[str, tuple[Tree, RestartHold | None]] = {}

    def hold_on(self, fraction: ListedFraction, *, is_named: bool) -> RestartHold | None:
        """Return the first reason to leave the pod alone, other than a disruption budget."""
        return next(self._holds(fraction, is_named), None)

    def _holds(self, fraction: ListedFraction, is_named: bool) -> Iterator[RestartHold]:
        """Yield the holds, first those that naming the pod does not lift."""
        view, pod = self._view, fraction.pod
        if objects.is_deleting(pod):
            yield RestartHold(
                HoldCode.TERMINATING, "it is already terminating", "Wait for its grace period to end."
            )
        yield from self._cluster_holds
        yield from self._node_holds(fraction)
        workload, next_pod = PodWorkload.of(view, pod), None
        if workload:
            if (uid := workload.reference["uid"]) not in self._trials:
                self._trials[uid] = self._try_replacement(fraction, workload)
            next_pod, hold = self._trials[uid]
            yield from filter(None, [hold])
            yield from self._placement_holds(fraction, next_pod)
            yield from self._queue_holds(pod)
        if not is_named:
            for code, message in self._risks(fraction, workload, next_pod):
                yield RestartHold(code, message, f"To evict it all the same, add --pod {fraction.name}.")

    @cached_property
    def _cluster_holds(self) -> list[RestartHold]:
        view, installed = self._view, self._view.installed
        if change := view.change_in_progress:
            return [RestartHold(HoldCode.CLUSTER_CHANGING, change, "Run this again when it has ended.")]
        if problems := view.record.problems:
            message = f"a node may have failed unseen: {problems[0].message.removesuffix('.')}"
            return [RestartHold(HoldCode.STACK_NOT_READY, message, problems[0].next_step)]
        faults = []
        services = installed.deployments(KAI_SCHEDULER)
        if down := [name for name, each in services.items() if not dig(each, "status.availableReplicas")]:
            faults.append(f"KAI might place no replacement, since {some(down)} has no available pod")
        plugins = installed.binder_plugins() or {}
        settings = {plugins.get(name, {}).get(BINDER_CDI_ARGUMENT) for name in BINDER_PLUGINS[view.spec.mode]}
        if view.spec.mode is Mode.NV_FRACTIONS and (not installed.has_cdi or "false" in settings):
            faults.append("CDI is off in the ClusterPolicy or in KAI's binder, so no new pod gets a limit")
        return [RestartHold(HoldCode.STACK_NOT_READY, fault, _SEE_CONFORM) for fault in faults]

    def _node_holds(self, fraction: ListedFraction) -> Iterator[RestartHold]:
        node = fraction.node
        prove = f"`aliquot conform --node {node}`"
        if self._is_fractional(node) and (fault := self._view.why_broken(node)):
            yield RestartHold(HoldCode.NODE_BROKEN, fault, f"Repair the node, and prove it with {prove}.")
        if fraction.exposure.kind in (ExposureKind.OVER_LIMIT, ExposureKind.SEEN_UNCAPPED):
            started = FractionStart.of(fraction.pod).started
            if not any(started and each > started for each in self._view.entry_of(node).last_good.values()):
                message = f"its settings are right, and {node} has passed no proof since it started"
                yield RestartHold(HoldCode.NODE_BROKEN, message, f"The node may be the cause: run {prove}.")

    def _try_replacement(
        self, fraction: ListedFraction, workload: PodWorkload
    ) -> tuple[Tree, RestartHold | None]:
        """Return the replacement as admission would leave it, and why it would be refused or get no cap."""
        view, manifest = self._view, workload.next_pod(self._view, fraction.pod)
        answer = dry_run(view.api, manifest)
        pod = answer.pod or manifest
        if hold := self._template_hold(fraction, workload, answer, pod):
            return pod, hold
        namespace = objects.namespace(pod)
        trial = Trials(partial(dry_run, view.api), self._cap_faults, view.spec.mode, view.webhooks).run(
            view.get(kinds.NAMESPACE, namespace) or {"metadata": {"name": namespace}}, manifest
        )
        if trial.faults:
            message = f"its replacement would not be capped: {trial.faults[0]}"
            return pod, RestartHold(
                HoldCode.ADMISSION,
                message,
                "Repair the webhook, or correct the label by which it selects pods.",
            )
        if refusal := trial.obstacle or (
            not self._is_freed_by_eviction(answer, namespace) and answer.refusal
        ):
            # A refusal may quote the template, and any of its variables may be a secret.
            message = (
                f"a dry run of its replacement was refused: {scrub(refusal, manifest).removesuffix('.')}"
            )
            return pod, RestartHold(HoldCode.ADMISSION, message, "Remove that obstacle, and run this again.")
        if answer.mode and answer.mode is not view.spec.mode and answer.pod:
            message = f"KAI's admission still treats a new fraction as in {answer.mode}"
            return pod, RestartHold(HoldCode.STACK_NOT_READY, message, _SEE_CONFORM)
        return pod, None

    def _template_hold(
        self, fraction: ListedFraction, workload: PodWorkload, answer: Admission, pod: Tree
    ) -> RestartHold | None:
        """Return how the workload's own template would defeat the cap again."""
        faults = judge_admitted(self._view.api, self._view.cap_judge, pod).faults
        if not (answer.pod and dig(workload.owner, "spec.template.spec.containers")):
            faults += fraction.exposure.faults  # Nothing shows that the replacement would be any different.
        opts_out = objects.annotations(pod).get(pod_keys.ISOLATOR_INJECT_ANNOTATION, "").lower() == "false"
        passed_over = {CapCause.NO_LIMIT, CapCause.NOT_CDI} | (set() if opts_out else {CapCause.NO_LIBRARY})
        subject = f"a new pod of {workload}"
        if own := [each for each in faults if each.cause not in passed_over]:
            advice = f"Change the template, which restarts its pods. {remedies_for(own)}"
            return RestartHold(HoldCode.TEMPLATE, f"{subject} {own[0].text}", advice)
        is_for_kai = dig(pod, "spec.schedulerName") == self._view.installed.kai.scheduler_name
        if dig(pod, "spec.nodeName") or not (is_for_kai and pods.asks_for_fraction(pod)):
            advice = (
                "Have the template request a fraction, name KAI's scheduler, and leave out spec.nodeName."
            )
            return RestartHold(HoldCode.TEMPLATE, f"{subject} would get no share from KAI", advice)
        return None

    def _cap_faults(self, admitted: Tree) -> list[str]:
        return [
            f"it {each.text}"
            for each in judge_admitted(self._view.api, self._view.cap_judge, admitted).faults
        ]

    def _is_freed_by_eviction(self, answer: Admission, namespace: str) -> bool:
        """Return whether a quota refused the dry run only because the pod itself still counts against it."""
        return bool(EXCEEDED_QUOTA.search(answer.refusal)) and all(
            quantity.parse(dig(quota, "status.used", {}).get(resource, 0)) <= quantity.parse(most)
            for quota in self._view.list(kinds.RESOURCE_QUOTA, namespace)
            for resource, most in dig(quota, "status.hard", {}).items()
        )

    def _placement_holds(self, fraction: ListedFraction, next_pod: Tree) -> Iterator[RestartHold]:
        view = self._view
        places = [name for name in view.nodes if self._may_land(next_pod, name)]
        if not any(map(self._is_fractional, places)):
            advice = "Make a node available to it, or change its selector and tolerations."
            yield RestartHold(
                HoldCode.NO_PLACE, "no node of a fractional pool would take its replacement", advice
            )
        unenforced = [name for name in places if not self._is_fractional(name)]
        if unenforced and not self._is_fractional(fraction.node):
            message = f"its replacement could again land outside the fractional pools, on {some(unenforced)}"
            yield RestartHold(
                HoldCode.TEMPLATE, message, "Give the template the nodeSelector of a fractional pool."
            )
        if failed := [name for name in places if view.entry_of(name).failures]:
            message = f"its replacement could land on {some(failed)}, where the cap has failed"
            advice = f"Repair that node, or close it with `aliquot nodes quarantine {min(failed)}`."
            yield RestartHold(HoldCode.BROKEN_NODE_OPEN, message, advice)

    def _queue_holds(self, pod: Tree) -> Iterator[RestartHold]:
        """Yield a hold if the pod's queue has gone, shrunk or been closed to it since KAI let the pod in."""
        if not (name := dig(group := self._group_of(pod), "spec.queue")):
            return
        if self._is_refused_by_binding(objects.namespace(pod), name):
            message = f"the queue binding no longer lets its namespace use the queue {name}"
            yield RestartHold(HoldCode.ADMISSION, message, "Give the workload a queue of its own namespace.")
        advice = "See `aliquot queues`, and raise the queue's quota or limit."
        if name not in self._view.queues or self._view.queues[name].children:
            yield RestartHold(HoldCode.NO_PLACE, f"its queue {name} is gone, or now has children", advice)
        priority = pod_keys.KAI_PRIORITIES.get(
            dig(group, "spec.priorityClassName"), pod_keys.NON_PREEMPTIBLE_FROM
        )
        chosen = dig(group, "spec.preemptibility")
        needs_quota = (
            chosen == pod_keys.NON_PREEMPTIBLE if chosen else priority >= pod_keys.NON_PREEMPTIBLE_FROM
        )
        for queue in ancestry(name, self._view.queues):
            gpu = queue.shares["gpu"]
            is_over_quota = needs_quota and gpu.quota != UNLIMITED and gpu.non_preemptible > gpu.quota
            if is_over_quota or (gpu.limit != UNLIMITED and gpu.used > gpu.limit):
                message = (
                    f"the queue {queue.name} is over its GPU quota or limit, so its replacement would wait"
                )
                yield RestartHold(HoldCode.NO_PLACE, message, advice)

    def _is_refused_by_binding(self, namespace: str, queue: str) -> bool:
        """Return whether a PodGroup would be refused. A pod's dry run misses that if only its owner names the queue."""
        spec = self._view.spec
        if spec.queue_binding is not QueueBinding.DENY:
            return False
        labels = dig(self._view.get(kinds.NAMESPACE, namespace), "metadata.labels", {})
        return not BindingRules(tenancy.binding(spec), {namespace: labels}).allows(namespace, queue)

    def _risks(
        self, fraction: ListedFraction, workload: PodWorkload | None, next_pod: Tree | None
    ) -> Iterator[tuple[HoldCode, str]]:
        """Yield what an eviction would cost the tenant beyond a restart, which only the operator can accept."""
        pod = fraction.pod
        if self._may_be_capped(fraction):
            yield HoldCode.MAY_BE_CAPPED, "its container has restarted, and fractiond may have capped it then"
        if not (workload and next_pod):
            yield HoldCode.NO_CONTROLLER, "it has no controller, so nothing would replace it"
            return
        if not workload.is_service:
            yield HoldCode.OTHER_CONTROLLER, f"it belongs to {workload}, whose work an eviction could lose"
        group = self._group_of(pod)
        if (minimum := dig(group, "spec.minMember", 1)) > 1 or dig(group, "spec.subGroups"):
            yield (
                HoldCode.GANG,
                f"it is in a gang of {minimum}, which KAI evicts whole if it stays short of a pod",
            )
        for key, value in pod_keys.KEEP_NODE_ANNOTATIONS.items():
            if objects.annotations(pod).get(key) == value:
                yield HoldCode.PROTECTED, f"its annotation {key} asks that it not be evicted"
        if workload.is_rolling_out:
            yield HoldCode.WORKLOAD_UNSETTLED, f"{workload} has not finished a rollout"
        members = workload.members(self._view.list(kinds.POD, objects.namespace(pod), fields=pods.UNFINISHED))
        others = [each for each in members if objects.name(each) != objects.name(pod)]
        if unready := [objects.name(each) for each in others if pods.trouble(each)]:
            yield (
                HoldCode.WORKLOAD_UNSETTLED,
                f"{workload} already has pods that are not Ready: {some(unready)}",
            )
        if len(members) < (wanted := dig(workload.owner, "spec.replicas", 0)):
            yield HoldCode.WORKLOAD_UNSETTLED, f"{workload} has only {len(members)} of its {wanted} pods"
        if not self._may_land(next_pod, fraction.node):
            yield (
                HoldCode.NODE_CLOSED,
                f"{fraction.node} would not take its replacement, which needs room elsewhere",
            )

    def _may_be_capped(self, fraction: ListedFraction) -> bool:
        """Return whether fractiond may have restarted, with a limit, a container that KAI bound in another mode."""
        pod, causes = fraction.pod, {each.cause for each in fraction.exposure.faults}
        if self._view.spec.mode is not Mode.NV_FRACTIONS or causes != {CapCause.NO_LIMIT}:
            return False
        has_request = bool(keyed_mib(pod, "request") or keyed_mib(pod, "limit"))
        return has_request and pods.has_restarted(pod, container_name(pod))

    def budget_hold(self, pod: Tree) -> RestartHold | None:
        """Return a hold if a disruption budget would refuse the eviction now. The API server has the last word."""
        for budget in self._view.list(kinds.DISRUPTION_BUDGET, objects.namespace(pod)):
            is_spent = not dig(budget, "status.disruptionsAllowed")
            if is_spent and objects.selects(budget["spec"].get("selector"), pod) and not pods.trouble(pod):
                return refused_by_budget(
                    f"the PodDisruptionBudget {objects.name(budget)} allows no disruption"
                )
        return None

    def _group_of(self, pod: Tree) -> Tree | None:
        name = objects.annotations(pod).get(pod_keys.POD_GROUP_ANNOTATION)
        return self._view.get(kinds.POD_GROUP, name, objects.namespace(pod)) if name else None

    def _is_fractional(self, node: str) -> bool:
        found = self._view.nodes.get(node)
        pool = pool_of(found, self._view.spec.pools) if found else None
        return pool is not None and pool.kind is PoolKind.FRACTIONAL

    def _may_land(self, pod: Tree, name: str) -> bool:
        """Return whether the node's labels and taints let the pod on, whatever room it has."""
        node = self._view.nodes.get(name)
        return bool(
            node
            and objects.holds(node, "Ready")
            and not (dig(node, "spec.unschedulable") or objects.is_deleting(node))
            and selection.selects(selection.terms_of(pod), node)
            and not selection.untolerated(pod, dig(node, "spec.taints", []))
        )


def refused_by_budget(message: str) -> RestartHold:
    return RestartHold(
        HoldCode.BUDGET,
        message,
        "Make the budget allow one, for example by adding a replica, and run this again.",
    )
