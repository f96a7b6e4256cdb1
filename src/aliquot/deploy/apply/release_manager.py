"""Runs Helm for one component, after clearing what a dead run left of its release."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from aliquot.cluster.facts import Facts
from aliquot.deploy.apply import leftovers
from aliquot.deploy.drift import find_drift, repair
from aliquot.deploy.gates import diagnosis
from aliquot.deploy.lock import Lock
from aliquot.errors import ClusterError
from aliquot.helm import releases
from aliquot.helm.manifests import chart_crds, parse_manifests
from aliquot.helm.program import Helm, HelmError
from aliquot.helm.releases import Release
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import ENFORCERS, GPU_FRACTIONING, KAI_SCHEDULER, TENANCY, Component
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.chart_objects import KEEP, SHARED_CRD_GROUPS
from aliquot.upstream.object_names import DEFAULT_PARENT_QUEUE, DEFAULT_QUEUE
from aliquot.util import objects
from aliquot.util.merge import merge
from aliquot.util.trees import Tree, dig, nest
from aliquot.values.kai_scheduler import CREATES_DEFAULT_QUEUES

HELM_PAUSES = (0.5, 2, 8)
"""The seconds to wait before each further try at a Helm operation that the API server failed."""

_DEFAULT_QUEUE_KEYS = {"parentName": DEFAULT_PARENT_QUEUE, "childName": DEFAULT_QUEUE}
_SERVER_FAILS = "The API server keeps failing Helm's requests. Run again when it is stable: the run resumes."
_ENFORCER_CUT_OFF = (
    "The API server failed Helm half-way. Finishing may restart the enforcer's daemons once more, so this run "
    "stops. Run again: the run resumes."
)


@dataclass(frozen=True)
class ReleaseManager:
    """Installs, upgrades, repairs or uninstalls the Helm release of one component."""

    cluster: Cluster
    helm: Helm
    lock: Lock
    component: Component
    seconds: int

    def deploy(self, values: Tree, *, afresh: bool = False, drift: Collection[str] | None = ()) -> None:
        """Install or upgrade the release from whatever state it is in, and then restore the objects in `drift`.

        With `afresh`, the release is uninstalled first.
        """
        with self.helm.chart(self.component) as chart:  # Nothing is removed before its successor is in hand.
            if afresh:
                self.uninstall()
                leftovers.await_gone(
                    self.cluster, self.component.name, self.component.namespace, self.seconds
                )
            self._retry(lambda: self._try_to_apply(chart, values))
        self.repair(drift)  # Helm leaves a hand edit to a custom resource as it is.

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
                self._raise_unless_applied(error, revision, is_upgrade=release is not None)
            # An install exits 0 even if it could not record its success, and the next run would do it all again.
            if (written := self._read()) and written.revision == revision and written.is_busy:
                releases.set_status(self.cluster, written, "deployed")

    def _raise_unless_applied(self, error: HelmError, revision: int, *, is_upgrade: bool) -> None:
        """Return if the API server failed Helm only after Helm had applied the whole revision."""
        written = self._read()
        if not (error.is_api_trouble and written and written.revision == revision):
            raise error
        if written.status == "deployed" or error.is_only_unrecorded:
            return
        if self.component.name in ENFORCERS and (is_upgrade or Facts(self.cluster).fraction_pods):
            raise self._failure(error, _ENFORCER_CUT_OFF) from None
        raise error

    def repair(self, planned: Collection[str] | None) -> None:
        """Restore the planned objects, or with None all that differ. Other drift waits for a plan that shows it."""
        if (planned is None or planned) and (release := self._read()):
            for drifted in find_drift(self.cluster, release):
                if planned is None or drifted.object_name in planned:
                    repair(self.cluster, release, drifted)

    def uninstall(self) -> None:
        """Uninstall the release if it is still there, or drop the records that a dead run's uninstall left."""
        if release := self._read():
            self._retry(lambda: self._try_to_uninstall(release))
        elif self.lock.noted_revision(self.component.name):
            releases.drop_history(self.cluster, self.component.release, self.component.namespace)
            self.lock.note(self.component.name, None)

    def _try_to_uninstall(self, release: Release) -> None:
        with self._noted(release.revision):
            if self.component.name == GPU_FRACTIONING:
                leftovers.stop_fractioning_daemons(self.cluster, self.component.namespace, self.seconds)
            self._delete_leftover_hooks(release)
            self._protect_queues(release)
            try:
                self.helm.uninstall(release.name, release.namespace, self.seconds)
            except HelmError as error:
                if self._read() is None:  # Helm calls it uninstalled, although a last hook did not run.
                    if error.is_api_trouble:
                        releases.set_status(self.cluster, release, "uninstalling")
                    else:
                        releases.forget(self.cluster, release)
                raise
            releases.forget(self.cluster, release)

    def _retry(self, attempt: Callable[[], None]) -> None:
        """Repeat a Helm operation that the API server failed. Each attempt goes on from what the last one left."""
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
        """Return the release in a state that Helm will work on. Preflight has ruled out another Helm at work."""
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
        """Delete the objects of unfinished hooks, which would run beside their successors or block them."""
        # Source: helm/helm@v4.2.0 pkg/release/v1/hook.go
        for hook in release.hooks:
            policies = hook.get("delete_policies") or ["before-hook-creation"]
            if hook["kind"] == "Job" or "before-hook-creation" not in policies:
                for item in parse_manifests(hook["manifest"]):
                    if item["kind"] in ("Job", "ServiceAccount", "ConfigMap") or "rbac" in item["apiVersion"]:
                        namespace = objects.namespace(item) or release.namespace
                        self.cluster.delete(self.cluster.kind_of(item), objects.name(item), namespace)

    def _protect_queues(self, release: Release) -> None:
        """Put Helm's keep annotation back on any live queue that lost it, as through `kubectl replace`."""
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
            if crd["spec"]["group"] not in SHARED_CRD_GROUPS
            and self.cluster.get(kinds.CRD, objects.name(crd))
        }
        if not present:
            return
        for crd in self.helm.crds(self.component, chart, values, Facts(self.cluster).kubernetes):
            if objects.name(crd) in present:
                self.cluster.apply({key: value for key, value in crd.items() if key != "status"})

    def _sparing_default_queues(self, values: Tree, *, was_cut_off: bool) -> Tree:
        """Return values with which a fresh install of KAI does not reset the default queues that an old one left."""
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
        """Note the revision on the lock while the block runs. After an error it stays, as it may be pending."""
        self.lock.note(self.component.name, revision)
        yield
        self.lock.note(self.component.name, None)
