"""The suite's place on the cluster: a namespace, a queue and pods, made on first use."""

import re
import secrets
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from aliquot import objects
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.pods import has_ended, is_reservation
from aliquot.resources import CONFORMANCE
from aliquot.spec import Spec
from aliquot.suite import manifests
from aliquot.suite.manifests import NAMESPACE, QUEUE, RUN_LABEL, TEMPORARY_LABEL, ProbeManifests
from aliquot.suite.outcomes import Failed
from aliquot.suite.probes import ProbePod, describe
from aliquot.suite.promises import PROMISES
from aliquot.suite.room import GROUP_LABEL
from aliquot.suite.timeouts import Timeouts
from aliquot.suite.waiting import Obstacle, wait_for
from aliquot.trees import Tree

_DENIED_BY_KAI = re.compile(r'admission webhook "admission\.[^"]+" denied')


def denied_by_kai(error: ApiError) -> bool:
    """Judged by the webhook's name, which Kubernetes supplies, and not by KAI's wording."""
    return bool(_DENIED_BY_KAI.search(error.message))


class Workspace:
    def __init__(self, cluster: Cluster, spec: Spec, timeouts: Timeouts) -> None:
        self._cluster, self._spec, self._timeouts = cluster, spec, timeouts
        self.run_id = secrets.token_hex(3)
        self._is_touched = False
        self._names: Counter[str] = Counter()
        self._probes: list[ProbePod] = []

    def submit(self, name: str, fraction: float | None, node: str) -> ProbePod:
        """Create a probe pod for a node. Go through Bench, which first makes sure that this is safe."""
        self._names[name] += 1
        try:
            pod = self._cluster.create(self._manifests.pod(f"{name}{self._names[name]}", fraction, node))
        except ApiError as error:
            if not denied_by_kai(error):
                raise
            raise Failed(
                f"KAI refused a pod that {self._spec.mode} allows: {error.message}. Check KAI's sharing mode."
            ) from None
        self._probes.append(ProbePod(self._cluster, pod, self._timeouts))
        return self._probes[-1]

    def dry_run(self, fraction: float | None) -> ApiError | None:
        """Why a probe pod would be refused, or None. Nothing is stored."""
        pod = self._manifests.pod("dry-run", fraction)
        try:
            self._cluster.create(pod, dry_run=True)
        except ApiError as error:
            return error
        return None

    def remove(self, probes: Iterable[ProbePod]) -> None:
        """Delete pods, and wait until the GPUs that only they used are free again."""
        doomed = list(probes)
        for probe in doomed:
            self._cluster.delete(kinds.POD, probe.name, NAMESPACE)
        self._await_release(doomed)
        self._probes = [probe for probe in self._probes if probe not in doomed]

    def remove_all_but(self, kept: Iterable[ProbePod]) -> None:
        self.remove(set(self._probes) - set(kept))

    def close(self) -> None:
        """Remove all that this run made, found by label in case an interrupt hid a pod from us."""
        if not self._is_touched:
            return
        for pod in self._cluster.list(kinds.POD, NAMESPACE, labels=f"{RUN_LABEL}={self.run_id}"):
            self._cluster.delete(kinds.POD, objects.name(pod), NAMESPACE)
            self._probes.append(ProbePod(self._cluster, pod, self._timeouts))
        self._cluster.delete(kinds.CONFIG_MAP, manifests.config_map_name(self.run_id), NAMESPACE)
        try:
            self._await_release(self._probes)
        finally:
            self._remove_namespace_and_queue()

    @cached_property
    def _manifests(self) -> ProbeManifests:
        if not self._cluster.get(kinds.CRD, f"{kinds.QUEUE.plural}.{kinds.QUEUE.group}"):
            raise Failed("KAI Scheduler is not installed: the cluster has no Queue CRD. Run site.yml first.")
        self._is_touched = True
        self._await_named(kinds.NAMESPACE, NAMESPACE, "an earlier run's namespace to go", _none_terminating)
        self._provide(kinds.NAMESPACE, manifests.namespace(PROMISES[self._spec.mode].pod_security))
        self._provide(kinds.QUEUE, manifests.queue())
        self._await_named(kinds.SERVICE_ACCOUNT, "default", f"a ServiceAccount in {NAMESPACE}", _exists)
        namespace = self._cluster.read(kinds.NAMESPACE.path(name=NAMESPACE))
        made = ProbeManifests(
            self._spec,
            self.run_id,
            self._timeouts.pod_life,
            whole_gpu_runtime_class="nvidia" if self._cluster.get(kinds.RUNTIME_CLASS, "nvidia") else None,
            platform_assigns_user="openshift.io/sa.scc.uid-range" in objects.annotations(namespace),
        )
        self._cluster.apply(made.config_map((CONFORMANCE / "probe" / "probe.py").read_text()))
        return made

    def _provide(self, kind: kinds.Kind, manifest: Tree) -> None:
        """One that an administrator made is used as it is."""
        existing = self._cluster.get(kind, objects.name(manifest))
        if existing is None or TEMPORARY_LABEL in objects.labels(existing):
            self._cluster.apply(manifest)

    def _remove_namespace_and_queue(self) -> None:
        pods = self._cluster.list(kinds.POD, NAMESPACE)
        if any(objects.labels(pod).get(RUN_LABEL) != self.run_id and not has_ended(pod) for pod in pods):
            return  # another run is using them
        for kind, name in ((kinds.QUEUE, QUEUE), (kinds.NAMESPACE, NAMESPACE)):
            existing = self._cluster.get(kind, name)
            if existing and TEMPORARY_LABEL in objects.labels(existing):
                self._cluster.delete(kind, name, uid=existing["metadata"]["uid"])

    def _await_named(self, kind: kinds.Kind, name: str, what: str, obstacle: Obstacle) -> None:
        fields, seconds = f"metadata.name={name}", self._timeouts.namespace
        wait_for(self._cluster, what, obstacle, kind, NAMESPACE, fields=fields, seconds=seconds)

    def _await_release(self, probes: list[ProbePod]) -> None:
        if not probes:
            return
        names, seconds = {probe.name for probe in probes}, self._timeouts.release

        def remaining(pods: list[Tree]) -> str | None:
            return _listed(pod for pod in pods if objects.name(pod) in names)

        wait_for(self._cluster, "the suite's pods to go", remaining, kinds.POD, NAMESPACE, seconds=seconds)
        for group in {probe.group for probe in probes if probe.group}:
            what, labels = "KAI to release the suite's GPU", f"{GROUP_LABEL}={group}"
            wait_for(self._cluster, what, _idle_reservation, kinds.POD, labels=labels, seconds=seconds)


def _exists(found: list[Tree]) -> str | None:
    return None if found else "none"


def _none_terminating(found: list[Tree]) -> str | None:
    return "Terminating" if any(map(objects.is_deleting, found)) else None


def _idle_reservation(pods: list[Tree]) -> str | None:
    living = [pod for pod in pods if not has_ended(pod)]
    return _listed(living) if all(map(is_reservation, living)) else None


def _listed(pods: Iterable[Tree]) -> str | None:
    return "; ".join(f"{objects.full_name(pod)} is {describe(pod)}" for pod in pods) or None
