"""This module predicts what would become of each workload of a manifest. It reads nothing but its arguments.

A workload is placed on the cluster as it is, after those that come before it in the manifest. If it does not fit, it is
placed again on the same cluster with no other pods. That tells a wait from a pod that would never run.
"""

from collections.abc import Mapping
from dataclasses import replace

from aliquot.cluster import pods
from aliquot.fit import admission, gaps, limits, pod_fields, resource_quotas, rules, updates
from aliquot.fit.bookings import Bookings, ObservedKai, PlannedBooking
from aliquot.fit.dry_run import ServerAnswers
from aliquot.fit.manifests import Manifest
from aliquot.fit.near_misses import near_misses
from aliquot.fit.outcomes import FitOutcome, PodPrediction, Prediction, WorkloadPrediction
from aliquot.fit.scheduling import PodPlacer, Schedule, counts
from aliquot.fit.sources import with_new_objects
from aliquot.fit.workloads import PlannedWorkload, PodSet
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.upstream.object_names import DEFAULT_SCHEDULER
from aliquot.upstream.pod_keys import CONFIG_MAP_ANNOTATION
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.why.findings import rules_of
from aliquot.why.quota_violations import is_non_preemptible
from aliquot.why.rules import placement, queues, requests
from aliquot.why.snapshot import Snapshot

_ABOUT_QUEUES = {each.id for each in rules_of(queues)} - {queues.label_ignored.id}
_ABOUT_ROOM = (placement.gpus_full.id, placement.node_full.id)
_NO_DRY_RUN = (
    "the API server admits the pods. With no dry run, its policies, Pod Security, ResourceQuotas and other "
    "webhooks were not tried, and the Secrets and ConfigMaps that the pods name were not looked for"
)


def predict(
    manifest: Manifest,
    snapshot: Snapshot,
    answers: Mapping[PlannedWorkload, ServerAnswers] | None = None,
    kai: ObservedKai | None = None,
) -> Prediction:
    """Return the prediction. `answers` are those of the dry runs, and None where the snapshot is from files."""
    seen, assumed = with_new_objects(snapshot, manifest)
    bookings, ledger = Bookings(seen, kai or ObservedKai()), resource_quotas.QuotaLedger()
    found = [
        _Predictor(bookings, manifest, each, answers[each] if answers else None).predict(ledger)
        for each in manifest.workloads
    ]
    stack = bookings.stack
    for scope in sorted(snapshot.refused):
        stack.note_unseen(snapshot.not_seen_error(*scope))
    for each in (answers or {}).values():
        stack.not_seen |= dict.fromkeys((*each.untried, *each.not_seen))
    assumed += [*stack.assumed, *([] if answers else [_NO_DRY_RUN])]
    return Prediction(found, stack.mode, tuple(stack.not_seen), tuple(assumed), tuple(manifest.unjudged))


class _Predictor:
    """The steps of the prediction for one workload."""

    def __init__(
        self, bookings: Bookings, manifest: Manifest, workload: PlannedWorkload, answers: ServerAnswers | None
    ) -> None:
        self._bookings, self._manifest, self._workload = bookings, manifest, workload
        self._stack, self._snapshot = bookings.stack, bookings.snapshot
        self._is_live, self._answers = answers is not None, answers or ServerAnswers()
        self._written = {
            each: admission.admitted_pod(self._stack, workload, each, self._answers)
            for each in workload.pod_sets
        }
        self._scheduled = {each: context.as_scheduled() for each, context in self._written.items()}
        self._first = self._scheduled[workload.pod_sets[0]]
        self._result = WorkloadPrediction(workload)

    def predict(self, ledger: resource_quotas.QuotaLedger) -> WorkloadPrediction:
        result, answers = self._result, self._answers
        refusals = admission.refusals(self._manifest, self._written, answers)
        result.add(refusals)
        result.add(each for context in self._written.values() for each in near_misses(context))
        result.add([rules.admission_warning(answers.warnings)])
        if self._first.is_queued:
            result.add([rules.gang_ignored(self._workload, self._stack.version)])
        if self._is_live and not answers.untried:
            result.is_admitted = not answers.refusals
        result.pods = [self._describe(each) for each in self._workload.pod_sets]

        batches = self._placer(self._bookings).batches
        result.total, result.gang = sum(map(len, batches)), len(batches[0])
        if refusals or self._cannot_be_scheduled():
            result.outcome, result.start_now = FitOutcome.NEVER, 0
            result.queue_allows = FitOutcome.UNKNOWN if result.pods[0].queue else None
            return result
        self._try_idle_templates()
        earlier = self._release_earlier_version()
        outcomes = [self._schedule(), self._hold(), self._charge_quotas(ledger, earlier)]
        result.undecided += [f"It could not make {each}." for each in answers.untried]
        result.outcome = FitOutcome.worst([*outcomes, *([FitOutcome.UNKNOWN] if result.undecided else [])])
        if result.outcome is FitOutcome.UNKNOWN:
            result.start_now, result.undecided = None, list(dict.fromkeys(result.undecided))
        else:
            result.undecided = []
        return result

    def _describe(self, pod_set: PodSet) -> PodPrediction:
        context = self._scheduled[pod_set]
        request, is_queued = context.request, context.is_queued
        with_devices = [
            each["name"]
            for each in pods.every_container(context.pod)
            if pods.requests_gpus({"spec": {"containers": [each]}})
        ]
        is_fixed = context.attempt(lambda: is_non_preemptible(context), None) if is_queued else None
        return PodPrediction(
            pod_set.role,
            pod_set.count,
            str(request),
            (request.container,) if request.is_fraction and request.container else tuple(with_devices),
            request.is_fraction,
            tuple(limits.limits_by_model(context)),
            context.attempt(lambda: context.queue_name, None) if is_queued else None,
            None if is_fixed is None else not is_fixed,
        )

    def _cannot_be_scheduled(self) -> bool:
        """Return whether the pods would exist and never get started, whatever room there is. Record the reason."""
        result, first = self._result, self._first
        at_once = sum(each.count for each in self._workload.pod_sets)
        if first.is_for_kai and (minimum := self._workload.minimum(self._stack.version)) > max(at_once, 1):
            result.add([rules.gang_incomplete(minimum, at_once)])
            return True
        for context in self._scheduled.values():
            if context.is_pinned and CONFIG_MAP_ANNOTATION in objects.annotations(context.pod):
                return True  # Its containers need a ConfigMap that only KAI's binder writes.
            if not (context.is_for_kai or context.is_pinned or context.scheduler == DEFAULT_SCHEDULER):
                is_misnamed = requests.wrong_scheduler.check(context) and self._snapshot.seen(
                    kinds.KAI_CONFIG
                )
                if is_misnamed:
                    return True
                result.undecided.append(
                    f"It is not known whether a scheduler named {context.scheduler} runs, or what it does."
                )
        return False

    def _try_idle_templates(self) -> None:
        """Record what would stop the first pod of a template with no replicas, such as a Ray group that scales up."""
        sets = self._workload.pod_sets
        if not any(each.count for each in sets):
            self._result.add([rules.no_replicas()])
        for pod_set in (each for each in sets if each.role and not each.count):
            trial = self._placer(self._bookings.emptied()).place_one(pod_set)
            found = [
                replace(each, message=f"Its template {pod_set.role} could never get a pod. {each.message}")
                for each in trial.stop
                if each.level is Level.BLOCKER
            ]
            is_doubted = trial.doubts or any(gaps.about_autoscaler(self._scheduled[pod_set], trial))
            self._result.add(_as_level(found, Level.WARNING) if is_doubted else found)

    def _release_earlier_version(self) -> list[PlannedBooking]:
        """Free the room of the pods that this workload has already, since applying it replaces them."""
        earlier = updates.earlier_bookings(self._stack, self._workload)
        if earlier and updates.starts_before_it_stops(self._workload):
            trial = self._placer(self._bookings)
            surge = trial.place(trial.batches[:1])
            self._result.add([rules.rollout_needs_room(len(earlier))] if surge.stop else [])
            for booking in surge.bookings:
                self._bookings.release(booking)
        for booking in earlier:
            self._bookings.release(booking)
        self._result.replaces = len(earlier)
        return earlier

    def _schedule(self) -> FitOutcome:
        result, placer = self._result, self._placer(self._bookings)
        now = placer.place(placer.batches)
        result.add(now.findings)
        result.start_now = len(now.bookings) - now.on_new_nodes
        result.undecided += now.doubts
        for pod_set, context in self._scheduled.items():
            result.undecided += gaps.about_start(context, pod_fields.further_spec(pod_set.pod), now)
        if not now.stop:
            self._judge_queues(now, None)
            return FitOutcome.NEW_NODE if now.on_new_nodes else FitOutcome.START

        placer = self._placer(self._bookings.emptied())
        idle = placer.place(placer.batches_at_once)
        self._judge_queues(now, idle)
        if not any(each.level is Level.BLOCKER for each in idle.stop):
            result.add(_as_level(now.stop, Level.NOTE))
            first = self._first.changed(self._first.pod)
            result.add([first.attempt(lambda: rules.may_evict(first), None)])
            return FitOutcome.WAIT
        doubts = [*idle.doubts, *gaps.about_autoscaler(self._first, idle)]
        result.undecided += doubts
        found = [
            *([rules.too_many_replicas(len(idle.bookings), result.total)] if idle.bookings else []),
            *idle.stop,
        ]
        # Their advice is to wait for other pods, and here there are none.
        found = [replace(each, next_step="") if each.id in _ABOUT_ROOM else each for each in found]
        result.add(_as_level(found, Level.WARNING) if doubts else found)
        return FitOutcome.UNKNOWN if doubts else FitOutcome.NEVER

    def _judge_queues(self, now: Schedule, idle: Schedule | None) -> None:
        """Say what the queues alone make of the workload. Pods that were not reached are tried with no nodes."""
        result = self._result
        if not any(each.queue for each in result.pods):
            return

        def is_stopped(schedule: Schedule | None) -> bool:
            return bool(schedule and any(each.id in _ABOUT_QUEUES for each in schedule.stop))

        if idle and not is_stopped(idle):
            placer = self._placer(self._bookings.emptied().without_nodes())
            idle = placer.place(placer.batches_at_once)
        if now.stop and not is_stopped(now):
            placer = self._placer(self._bookings.without_nodes())
            now = placer.place(placer.batches[now.whole_batches :])
        if is_stopped(idle):
            result.queue_allows = FitOutcome.NEVER
        elif any(any(gaps.about_queue(each)) for each in self._scheduled.values()):
            result.queue_allows = FitOutcome.UNKNOWN
        else:
            result.queue_allows = FitOutcome.WAIT if is_stopped(now) else FitOutcome.START

    def _hold(self) -> FitOutcome:
        gates = [
            each["name"]
            for one in self._written.values()
            for each in dig(one.pod, "spec.schedulingGates", [])
        ]
        if not (held := rules.held_back(self._workload, list(set(gates)))):
            return FitOutcome.START
        self._result.add([held])
        self._result.start_now = 0
        return FitOutcome.WAIT

    def _charge_quotas(
        self, ledger: resource_quotas.QuotaLedger, earlier: list[PlannedBooking]
    ) -> FitOutcome:
        result, placer = self._result, self._placer(self._bookings)
        if doubt := admission.undecided_quota(self._answers):
            result.add([doubt])
            result.undecided.append("It is not known whether the ResourceQuota will ever have room for it.")
        elif self._is_live and self._answers.quotas is None and result.total > 1:
            result.undecided.append("The ResourceQuotas were not seen, and a dry run tries only one pod.")

        wanted, least = (
            resource_quotas.usage(
                (self._written[each].pod, number) for each, number in counts(batches).items()
            )
            for batches in (placer.batches, placer.batches_at_once)
        )
        freed = resource_quotas.usage((each.occupant, 1) for each in earlier)
        found = ledger.charge(self._workload.namespace, self._answers.quotas or [], wanted, least, freed)
        # What refusals are left are for lack of quota, which is admission's last step. The figures judge that better.
        if self._answers.refusals and not (doubt or self._answers.untried):
            result.is_admitted = found is None
        if found is None:
            return FitOutcome.START
        result.add([found])
        result.start_now = None
        return FitOutcome.NEVER if found.level is Level.BLOCKER else FitOutcome.WAIT

    def _placer(self, bookings: Bookings) -> PodPlacer:
        return PodPlacer(bookings, self._workload, {each: one.pod for each, one in self._scheduled.items()})


def _as_level(found: list[Finding], level: Level) -> list[Finding]:
    """Return the findings with this level in place of BLOCKER."""
    return [replace(each, level=level) if each.level is Level.BLOCKER else each for each in found]
