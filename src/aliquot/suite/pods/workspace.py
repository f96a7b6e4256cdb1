"""Makes the suite's namespace, Lease and queues on first use, and creates its pods."""

import os
import secrets
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property

from aliquot.cluster.admission import Admission
from aliquot.cluster.stack import KaiSettings
from aliquot.deploy import processes
from aliquot.deploy.lock import Lock
from aliquot.errors import RefusedError
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.finding import Finding
from aliquot.model.spec import KAI_SCHEDULER, SYSTEM_NAMESPACE, Spec
from aliquot.resources import CONFORMANCE
from aliquot.suite.guarantees import GUARANTEES
from aliquot.suite.outcomes import INTERRUPTION, Failed, Untested
from aliquot.suite.pods import manifests
from aliquot.suite.pods.cleanup import Cleaner
from aliquot.suite.pods.manifests import NAMESPACE, OF_THE_SUITE, TEMPORARY_LABEL, ProbeManifests
from aliquot.suite.pods.probe_specs import PROBE, ProbeSpec
from aliquot.suite.pods.probes import ProbePod
from aliquot.suite.timeouts import Timeouts
from aliquot.suite.waiting import Obstacle, wait_for
from aliquot.upstream.object_names import (
    IDLE_NAMESPACES,
    ISOLATOR_IGNORE_LABEL,
    RUNTIME_CLASS,
    UID_RANGE_ANNOTATION,
    UNWATCHED_BY_KAI,
)
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

_LARGEST_DRY_RUN = ProbeSpec("dry-run", gpus=1, containers=(PROBE, "other"))
_MOST_SPARE_NAMESPACES = 10


def denied_by_kai(error: ApiError) -> bool:
    """Return whether KAI's webhook refused the request. It goes by the webhook's name, not by KAI's wording."""
    return Admission(None, error.message).is_refused_by_kai


class Workspace:
    """A Workspace holds all that one run stores on the cluster. The threads that test nodes can share it."""

    def __init__(self, cluster: Cluster, spec: Spec, timeouts: Timeouts, kai_config: Tree | None) -> None:
        self._cluster, self._spec, self._timeouts = cluster, spec, timeouts
        self._kai_settings = dig(kai_config, "spec.global", {})
        self._kai_namespace = KaiSettings.of(kai_config, spec.components[KAI_SCHEDULER].namespace).namespace
        self.run_id = secrets.token_hex(3)
        self.cleaner = Cleaner(cluster, timeouts)
        self.swept: list[str] = []
        """The names of the pods that an earlier run had left behind."""
        self._lock = Lock(cluster, processes.identify(os.getpid()), NAMESPACE)
        self._queue, self._labels = manifests.QUEUE, dict[str, str]()
        """The queue of this run's pods, and the further labels of its objects."""
        self._lease: ExitStack | None = None
        self._refusal: Finding | None = None
        """Why the Lease could not be had. A run that has missed some checks does not join in later."""
        self._writing = threading.RLock()
        self._is_closed = False
        self._names: Counter[str] = Counter()
        self._probes: set[ProbePod] = set()
        """The probes that have been submitted and not yet removed."""

    def sweep(self) -> None:
        """Remove the pods that a killed run left. Call it before looking for a free GPU, as they may hold one."""
        if self._lease is None and self._cluster.list(kinds.POD, NAMESPACE, labels=OF_THE_SUITE):
            self._take_lease()

    def manifest(self, probe_spec: ProbeSpec, node: str | None) -> Tree:
        """Return a probe pod's manifest with a name that is new in this run."""
        with self._writing:
            self._names[probe_spec.name] += 1
            return self._prepared.pod(probe_spec, f"{probe_spec.name}{self._names[probe_spec.name]}", node)

    def create(self, manifest: Tree) -> Tree:
        """Create an object under the Lease. To place a GPU pod safely, use NodeUnderTest instead."""
        with self._writing:
            self._take_lease()
            if rival := self._lock.rival():
                raise RefusedError(str(rival))
            try:
                return self._cluster.create(manifest)
            except ApiError as error:
                if not denied_by_kai(error):
                    raise
                raise Failed(
                    f"KAI refused a pod that {self._spec.mode} allows: {error.message}.",
                    "Check KAI's sharing mode.",
                ) from None

    def submit(self, probe_spec: ProbeSpec, node: str | None) -> ProbePod:
        """Create a probe pod, and return it without waiting for the scheduler."""
        probe = ProbePod(self._cluster, self.create(self.manifest(probe_spec, node)), self._timeouts)
        self._probes.add(probe)
        return probe

    def provide_queue(self, manifest: Tree) -> None:
        """Create the queue. An administrator's queue of that name is used only with the same quota and weight."""
        name = objects.name(manifest)
        with self._writing:
            self._take_lease()
            existing = self._cluster.get(kinds.QUEUE, name)
            if existing is None or TEMPORARY_LABEL in objects.labels(existing):
                self._cluster.apply(manifest)
                return
        if any(
            dig(existing, f"spec.resources.gpu.{term}", 0) != manifest["spec"]["resources"]["gpu"][term]
            for term in ("quota", "overQuotaWeight")
        ):
            raise Untested(
                f"the queue {name} has a GPU quota or weight, with which the suite could evict a tenant.",
                "Set both to 0, or delete the queue.",
            )

    @cached_property
    def dry_run_namespace(self) -> Tree:
        """Return the namespace for dry runs, since a read-only run may make none.

        It is the chart's if that is installed, or else `default`. If KAI does not watch that one, or a quota or
        a policy refuses pods there, it is another that takes them.
        """
        usual = self._cluster.get(kinds.NAMESPACE, NAMESPACE)
        if not usual or TEMPORARY_LABEL in objects.labels(usual):
            usual = dict(self._cluster.read(kinds.NAMESPACE.path(name="default")))
        if self._is_watched_by_kai(usual) and self._takes_dry_runs(usual):
            return usual
        return next(filter(self._takes_dry_runs, self._spare_namespaces(objects.name(usual))), usual)

    def dry_run(self, probe_spec: ProbeSpec) -> Tree | ApiError:
        """Return the pod as admission would store it, or the refusal. Nothing is stored, and no Lease is needed."""
        try:
            return self._cluster.create(self._dry_manifests.pod(probe_spec, "dry-run"), dry_run=True)
        except ApiError as error:
            return error

    def remove(self, probes: Iterable[ProbePod]) -> None:
        """Close the probes' log streams, and delete their pods."""
        probes = list(probes)
        self._probes.difference_update(probes)
        for probe in probes:
            probe.close()
        self.cleaner.remove_pods([probe.name for probe in probes])

    def close(self) -> None:
        """Remove all that this run made, found by label in case an interrupt hid something from us."""
        with self._writing:
            self._is_closed = True
        for probe in self._probes.copy():
            probe.close()
        if self._lease is None:
            return
        with self._lease:
            if rival := self._lock.rival():  # this run stalled until its Lease lapsed, and has been swept up
                raise RefusedError(str(rival))
            self._remove_own()

    def _remove_own(self) -> None:
        self.cleaner.remove_all()
        for name in manifests.QUEUES:
            self.cleaner.remove_if_temporary(kinds.QUEUE, name)
        self.cleaner.remove_namespace_if_unused(self._lock)

    def _remove_leftovers(self) -> None:
        self.swept = self.cleaner.remove_all()
        self.cleaner.remove_if_temporary(kinds.QUEUE, manifests.OWED_QUEUE)

    def _take_lease(self) -> None:
        """Take the Lease, and remove whatever then has a run's label, which a dead run must have left."""
        with self._writing:
            if self._is_closed:
                raise Untested(f"{INTERRUPTION.message}.", INTERRUPTION.next_step)
            if self._lease:
                return
            if self._refusal:
                raise RefusedError(str(self._refusal))
            self._await_named(
                kinds.NAMESPACE, NAMESPACE, "an earlier run's namespace to go", _none_terminating
            )
            existing = self._cluster.get(kinds.NAMESPACE, NAMESPACE)
            self._refusal = self._lock.rival() if existing else None
            if self._refusal:
                raise RefusedError(str(self._refusal))
            if existing is None or TEMPORARY_LABEL in objects.labels(existing):
                labels = dig(self._kai_settings, "namespaceLabelSelector", {})
                self._cluster.apply(manifests.namespace(GUARANTEES[self._spec.mode].pod_security, labels))
            self._lock.acquire()
            self._lease = ExitStack()
            self._lease.callback(self._release)
            self._lease.enter_context(self._lock.held())
            self._remove_leftovers()

    def _release(self) -> None:
        try:
            self._lock.release()
        except ApiError as error:
            if error.status != 404:  # the Lease goes with a temporary namespace
                raise

    @cached_property
    def _prepared(self) -> ProbeManifests:
        """Make the queue and the probe's ConfigMap, and return the builder of this run's pods."""
        if not self._cluster.get(kinds.CRD, f"{kinds.QUEUE.plural}.{kinds.QUEUE.group}"):
            raise Failed(
                "KAI Scheduler is not installed: the cluster has no Queue CRD.", "Run site.yml first."
            )
        self.provide_queue(manifests.queue(self._queue))
        self._await_named(kinds.SERVICE_ACCOUNT, "default", f"a ServiceAccount in {NAMESPACE}", _exists)
        namespace = self._cluster.read(kinds.NAMESPACE.path(name=NAMESPACE))
        if TEMPORARY_LABEL in objects.labels(namespace):
            self._copy_pull_secrets()
        made = self._manifests_for(namespace)
        self._cluster.create(made.config_map((CONFORMANCE / "probe" / "probe.py").read_text()))
        return made

    @cached_property
    def _dry_manifests(self) -> ProbeManifests:
        return self._manifests_for(self.dry_run_namespace)

    def _is_watched_by_kai(self, namespace: Tree) -> bool:
        is_exempt = objects.name(namespace) in (UNWATCHED_BY_KAI, self._kai_namespace)
        return not is_exempt and objects.matches(
            namespace, dig(self._kai_settings, "namespaceLabelSelector", {})
        )

    def _takes_dry_runs(self, namespace: Tree) -> bool:
        """Return whether no quota, policy or lack of rights keeps the largest dry run out of the namespace."""
        try:
            self._cluster.create(
                self._manifests_for(namespace).pod(_LARGEST_DRY_RUN, "dry-run"), dry_run=True
            )
        except ApiError as error:
            return not Admission(None, error.message, error.status).is_refused_by_policy
        return True

    def _spare_namespaces(self, tried: str) -> list[Tree]:
        """Return a few other namespaces that KAI watches. Those that no team uses come first, having no quota."""
        try:
            listed = self._cluster.list(kinds.NAMESPACE, metadata_only=True)
        except ApiError as error:
            if error.status != 403:
                raise
            return []
        spare = [
            each
            for each in listed
            if objects.name(each) not in (tried, NAMESPACE) and not objects.is_deleting(each)
            if self._is_watched_by_kai(each)
        ]
        unused = {SYSTEM_NAMESPACE, *IDLE_NAMESPACES, *(each.namespace for each in self._spec.stack)}
        spare.sort(
            key=lambda each: (ISOLATOR_IGNORE_LABEL in objects.labels(each), objects.name(each) not in unused)
        )
        return spare[:_MOST_SPARE_NAMESPACES]

    def _copy_pull_secrets(self) -> None:
        """Copy the pull Secrets from KAI's namespace. Nobody else can put them in one that lasts one run."""
        for name in self._spec.pull_secrets:
            if secret := self._cluster.get(
                kinds.SECRET, name, self._spec.components[KAI_SCHEDULER].namespace
            ):
                self._cluster.apply(manifests.copy_of(secret))

    def _manifests_for(self, namespace: Tree) -> ProbeManifests:
        has_runtime_class = self._cluster.get(kinds.RUNTIME_CLASS, RUNTIME_CLASS)
        return ProbeManifests(
            self._spec,
            self.run_id,
            self._timeouts.pod_life,
            whole_gpu_runtime_class=RUNTIME_CLASS if has_runtime_class else None,
            platform_assigns_user=UID_RANGE_ANNOTATION in objects.annotations(namespace),
            namespace=objects.name(namespace),
            labels=dig(self._kai_settings, "podLabelSelector", {}) | self._labels,
            queue=self._queue,
        )

    def _await_named(self, kind: kinds.Kind, name: str, what: str, obstacle: Obstacle) -> None:
        fields, seconds = f"metadata.name={name}", self._timeouts.namespace
        wait_for(self._cluster, what, obstacle, kind, NAMESPACE, fields=fields, seconds=seconds)


def _exists(found: list[Tree]) -> str | None:
    return None if found else "none"


def _none_terminating(found: list[Tree]) -> str | None:
    return "Terminating" if any(map(objects.is_deleting, found)) else None
