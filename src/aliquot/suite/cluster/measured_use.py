"""Measures the running fractions once for a run, and decides what a figure that is missing means for a check."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property

from aliquot.cluster import pods
from aliquot.cluster.gpu_requests import container_name
from aliquot.cluster.memory_use.comparison import NodeUse
from aliquot.cluster.memory_use.figures import EXPORTER_STEPS, PASSING_CAUSES, Unread, UnreadCause
from aliquot.cluster.memory_use.measurement import measure
from aliquot.cluster.memory_use.scraping import component_namespaces, is_turned_off
from aliquot.cluster.proofs.coverage import CLOCK_SKEW, FractionStart
from aliquot.model.modes import Mode
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.outcomes import CheckResult, KnownLimit, NotApplicable, Untested
from aliquot.upstream.exporters import Exporter
from aliquot.util import objects
from aliquot.util.trees import Tree
from aliquot.util.wording import count, some

LATE_CONTEXTS_MIB = 4096
"""HAMi-core lets a process open its context past the limit, and then counts it. This is room for about nine."""

_NEXT_STEPS = EXPORTER_STEPS | {
    UnreadCause.TOO_SLOW: "Give --wait metrics=SECONDS more than its sampling interval",
}


class MeasuredUse:
    """The memory that the tenants' fractions and their cards hold. It is read when first used."""

    def __init__(self, cluster: ClusterUnderTest) -> None:
        self._cluster = cluster
        self._began = datetime.now(UTC)

    @cached_property
    def nodes(self) -> list[NodeUse]:
        cluster, snapshot = self._cluster, self._cluster.snapshot
        return measure(
            cluster.api,
            cluster.spec.mode,
            snapshot.running_fractions,
            cluster.nodes,
            snapshot.every_pod,
            namespaces=component_namespaces(cluster.spec, cluster.installed),
            parallel=max(cluster.options.parallel, 8),
            most_seconds=cluster.timeouts.metrics,
        )

    def surely_uncapped(self) -> dict[str, int]:
        """Return the MiB of each fraction whose figure shows that its container, as it runs now, has no cap."""
        margin_mib = LATE_CONTEXTS_MIB if self._cluster.spec.mode is Mode.HAMI_CORE else 0
        over = {
            each.uid: each.used_mib
            for node in self.nodes
            for each in node.fractions
            if each.used_mib and each.ceiling_mib and each.used_mib > each.ceiling_mib + margin_mib
        }
        return {
            objects.full_name(pod): over[pod["metadata"]["uid"]]
            for pod in self._cluster.snapshot.running_fractions
            if pod["metadata"]["uid"] in over and self._is_figure_of_this_run(pod)
        }

    def list_unmeasured(self, result: CheckResult, unread: Mapping[str, Unread]) -> None:
        """Record each fraction that has no figure, by namespace/name, and one warning for each reason."""
        result.record(
            unmeasured={name: self._explain(reason) for name, reason in sorted(unread.items())},
            warnings=self._sentences(unread),
        )

    def conclude(
        self, result: CheckResult, check_id: str, unread: Mapping[str, Unread], total: int, found: str
    ) -> None:
        """End a check that saw no excess. `found` describes what it measured, out of `total` fractions."""
        owed = {name: reason for name, reason in unread.items() if self._is_owed(reason)}
        if owed:
            first = owed[min(owed)]
            step = _NEXT_STEPS.get(first.cause, "See what audit.caps and audit.bookings say of these pods")
            raise Untested(
                f"{'; '.join(self._sentences(owed))}.",
                f"{step}. To do without these figures, set `aliquot_skip_checks: {{{check_id}: REASON}}`.",
            )
        gaps = "; ".join(self._sentences(unread))
        if total and len(unread) == total and not any(map(self._is_known_limit, unread.values())):
            raise NotApplicable(gaps)
        if any(map(self._is_known_limit, unread.values())):
            raise KnownLimit(
                f"{gaps}. It misses a pod that has not used its GPU, does not run as root, or has no cap; "
                "audit.card-use holds the cards of such pods against their bookings."
            )
        result.passed("; ".join(filter(None, [found if total else "no fraction runs", gaps])))

    def _is_figure_of_this_run(self, pod: Tree) -> bool:
        """Return whether the container runs, and no earlier run of it can be what the exporter has sampled."""
        started, name = FractionStart.of(pod).started, container_name(pod)
        has_restarted = pods.has_restarted(pod, name)
        return started is not None and (not has_restarted or self._began - started > CLOCK_SKEW)

    def _is_off(self, exporter: Exporter | None) -> bool:
        return bool(exporter and is_turned_off(exporter, self._cluster.spec, self._cluster.installed))

    def _is_known_limit(self, reason: Unread) -> bool:
        exporter = reason.exporter
        misses_pods = bool(exporter and exporter.of_pods and not exporter.has_every_pod)
        return reason.cause is UnreadCause.NO_SAMPLE and misses_pods

    def _is_owed(self, reason: Unread) -> bool:
        """Return whether the cluster should have had this figure."""
        if reason.cause is UnreadCause.TOO_SLOW:
            return True
        return not (
            reason.cause in PASSING_CAUSES or self._is_off(reason.exporter) or self._is_known_limit(reason)
        )

    def _explain(self, reason: Unread) -> str:
        exporter = reason.exporter
        is_silent = reason.cause not in (UnreadCause.NO_SAMPLE, UnreadCause.TOO_SLOW)
        if exporter and is_silent and self._is_off(exporter):
            return f"{exporter.title} is off ({exporter.switch} in the values of {exporter.installed_by})"
        return str(reason)

    def _sentences(self, unread: Mapping[str, Unread]) -> list[str]:
        """Return one sentence for each reason, with the pods that it applies to."""
        names_by_reason = defaultdict(list)
        for name, reason in sorted(unread.items()):
            names_by_reason[reason].append(name)
        return [
            f"no measurement for {_named(names)}: {self._explain(reason)}"
            for reason, names in names_by_reason.items()
        ]


def _named(names: Iterable[str]) -> str:
    found = list(names)
    return f"{count(len(found), 'fraction')} ({some(found, 4)})"
