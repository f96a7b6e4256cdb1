"""Carrying out one Step: running Helm, clearing what a dead run left, repairing drift, removing a release."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from aliquot.cluster.facts import Facts
from aliquot.cluster.record import read_record, write_record
from aliquot.deploy.apply import leftovers
from aliquot.deploy.gates import diagnosis
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan import drift
from aliquot.deploy.plan.prerequisites import KEEP
from aliquot.errors import ClusterError
from aliquot.helm import releases
from aliquot.helm.manifests import chart_crds, parse_manifests
from aliquot.helm.program import Helm, HelmError
from aliquot.helm.releases import Release
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import ENFORCERS, GPU_FRACTIONING, KAI_SCHEDULER, TENANCY, Component
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.object_names import DEFAULT_PARENT_QUEUE, DEFAULT_QUEUE
from aliquot.util import objects
from aliquot.util.merge import merge
from aliquot.util.trees import Tree, dig, nest
from aliquot.values.kai_scheduler import CREATES_DEFAULT_QUEUES

HELM_PAUSES = (0.5, 2, 8)
"""Before each further try at a Helm operation that the API server failed."""

_DEFAULT_QUEUE_KEYS = {"parentName": DEFAULT_PARENT_QUEUE, "childName": DEFAULT_QUEUE}
# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/charts/node-feature-discovery/crds/nfd-api-crds.yaml
# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/crds/resource.nvidia.com_computedomains.yaml
_SHARED_GROUPS = ("nfd.k8s-sigs.io", "resource.nvidia.com")
"""The GPU Operator ships these CRDs, but someone else's NFD or DRA driver may rely on them."""
_SERVER_FAILS = "The API server keeps failing Helm's requests. Run again when it is steady: the run resumes."
_ENFORCER_CUT_OFF = (
    "The API server failed Helm half-way. Finishing may restart the enforcer's daemons once more, so this run "
    "stops. Run again: the run resumes."
)


@dataclass(frozen=True)
class ReleaseManager:
    cluster: Cluster
    helm: Helm
    lock: Lock
    component: Component
    seconds: int

    def deploy(self, values: Tree, *, afresh: bool = False) -> None:
        """Install or upgrade, from whatever state the release is in; or uninstall it first."""
        with self.helm.chart(self.component) as chart:  # nothing goes before its successor is in hand
            if afresh:
                self._uninstall()
                leftovers.await_gone(
                    self.cluster, self.component.name, self.component.namespace, self.seconds
                )
            self._persist(lambda: self._try_to_apply(chart, values))

    def _try_to_apply(self, chart: Path, values: Tree) -> None:
        found = self._read()
        release = self._cleared(found)
        revision = releases.next_revision(self.cluster, self.component.release, self.component.namespace)
        with self._noted(revision):
            if release is None:
                self._refresh_leftover_crds(chart, values)
                values = self._sparing_default_queues(
                    values, was_cut_off=bool(found and not found.was_ever_deployed)
                )
            else:
                self._protect_queues(release)
            try:
                self.helm.install_or_upgrade(
                    self.component, chart, values, self.seconds, take_ownership=self.component.name == TENANCY
                )
            except HelmError as error:
                written = self._read()
                if not (error.is_api_trouble and written and written.revision == revision):
                    raise
                if written.status != "deployed" and not error.is_only_unrecorded:
                    if self._restarts_enforcer(is_upgrade=release is not None):
                        raise self._failure(error, _ENFORCER_CUT_OFF) from None
                    raise
            # An install exits 0 even if it could not record its success, and the next run would do it all again.
            if (written := self._read()) and written.revision == revision and written.is_busy:
                releases.set_status(self.cluster, written, "deployed")
        if release:
            self.repair()

    def _restarts_enforcer(self, *, is_upgrade: bool) -> bool:
        return self.component.name in ENFORCERS and (is_upgrade or bool(Facts(self.cluster).fraction_pods))

    def repair(self) -> None:
        if release := self._read():
            for drifted in drift.find_drift(self.cluster, release):
                drift.repair(self.cluster, release, drifted)

    def remove(self) -> None:
        """Uninstall the release, if it is still there, and strike it from the cluster's record."""
        self._uninstall()
        if record := read_record(self.cluster):
            kept = {name: place for name, place in record.releases.items() if name != self.component.name}
            write_record(self.cluster, replace(record, releases=kept))

    def _uninstall(self) -> None:
        if release := self._read():
            self._persist(lambda: self._try_to_uninstall(release))

    def _try_to_uninstall(self, release: Release) -> None:
        with self._noted(release.revision):
            if self.component.name == GPU_FRACTIONING:
                leftovers.stop_fractioning_daemons(self.cluster, self.component.namespace, self.seconds)
            self._delete_leftover_hooks(release)
            self._protect_queues(release)
            try:
                self.helm.uninstall(release.name, release.namespace, self.seconds)
            except HelmError as error:
                if self._read() is None:  # Helm calls it uninstalled, although a last hook did not run
                    if error.is_api_trouble:
                        releases.set_status(self.cluster, release, "uninstalling")
                    else:
                        releases.forget(self.cluster, release)
                raise
            releases.forget(self.cluster, release)

    def _persist(self, attempt: Callable[[], None]) -> None:
        """Helm gives up at the API server's first failure. Each attempt goes on from what the last one left."""
        for pause in (*HELM_PAUSES, None):
            try:
                attempt()
            except HelmError as error:
                if not error.is_api_trouble:
                    raise self._failure(error, "Fix the cause and run again: the run resumes.") from None
                if pause is None:
                    raise self._failure(error, _SERVER_FAILS) from None
                time.sleep(pause)
            else:
                return

    def _read(self) -> Release | None:
        return releases.read_release(self.cluster, self.component.release, self.component.namespace)

    def _cleared(self, release: Release | None) -> Release | None:
        """The release in a state that Helm will work on. Preflight has made sure that nobody else is at it."""
        if release is None or release.status == "deployed":
            return release
        self._delete_leftover_hooks(release)
        if release.status == "uninstalling" or not release.was_ever_deployed:
            # Upgraded instead, the chart would skip what it renders only on a first install: KAI's default queues.
            releases.forget(self.cluster, release)
            return None
        if release.is_busy:
            releases.set_status(self.cluster, release, "failed")
        return release

    def _delete_leftover_hooks(self, release: Release) -> None:
        """A hook Job that never finished would run beside its successor, or keep it from being created."""
        # Source: helm/helm@v4.2.0 pkg/release/v1/hook.go
        for hook in release.hooks:
            policies = hook.get("delete_policies") or ["before-hook-creation"]
            if hook["kind"] == "Job" or "before-hook-creation" not in policies:
                for item in parse_manifests(hook["manifest"]):
                    if item["kind"] in ("Job", "ServiceAccount", "ConfigMap") or "rbac" in item["apiVersion"]:
                        namespace = objects.namespace(item) or release.namespace
                        self.cluster.delete(self.cluster.kind_of(item), objects.name(item), namespace)

    def _protect_queues(self, release: Release) -> None:
        """Helm reads the keep annotation from the live queue, which `kubectl replace` would have stripped."""
        names = {objects.name(item) for item in parse_manifests(release.manifest) if item["kind"] == "Queue"}
        for queue in self.cluster.list(kinds.QUEUE) if names else ():
            if objects.name(queue) in names and not objects.annotations(queue).items() >= KEEP.items():
                self.cluster.patch(kinds.QUEUE, objects.name(queue), {"metadata": {"annotations": KEEP}})

    def _refresh_leftover_crds(self, chart: Path, values: Tree) -> None:
        """Bring up to date the CRDs that an earlier install of this chart left.

        Helm skips a CRD that exists, and an old one would silently drop the fields that are new to it. The CRDs
        of a disabled subchart are left alone: KAI carries a copy of the one that gpu-fractioning installs.
        """
        present = {
            objects.name(crd)
            for crd in chart_crds(chart)
            if crd["spec"]["group"] not in _SHARED_GROUPS and self.cluster.get(kinds.CRD, objects.name(crd))
        }
        if not present:
            return
        for crd in self.helm.crds(self.component, chart, values, Facts(self.cluster).kubernetes):
            if objects.name(crd) in present:
                self.cluster.apply({key: value for key, value in crd.items() if key != "status"})

    def _sparing_default_queues(self, values: Tree, *, was_cut_off: bool) -> Tree:
        """A fresh install of KAI's chart would reset the default queues that an earlier one left."""
        if self.component.name != KAI_SCHEDULER:
            return values
        names = [dig(values, f"defaultQueue.{key}", usual) for key, usual in _DEFAULT_QUEUE_KEYS.items()]
        present = [self.cluster.get(kinds.QUEUE, name) for name in names]
        # An install that was cut off may have made just one.
        if all(present) or (any(present) and not was_cut_off):
            return merge(values, nest({CREATES_DEFAULT_QUEUES: False}))
        return values

    def _failure(self, error: HelmError, advice: str) -> ClusterError:
        heading = f"Helm failed on {self.component.place} ({TITLES[self.component.name]}): {error}"
        hooks = diagnosis.unfinished_hooks(self.cluster, self.component.namespace)
        return ClusterError("\n".join([heading, *hooks, advice]))

    @contextmanager
    def _noted(self, revision: int) -> Iterator[None]:
        """The note stays if anything goes wrong, since Helm may then have left the revision pending."""
        self.lock.note(self.component.name, revision)
        yield
        self.lock.note(self.component.name, None)
