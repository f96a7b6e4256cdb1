"""Removes from a cluster what aliquot installed, and only that, from the top of the stack down."""

from collections.abc import Iterator
from dataclasses import dataclass

from aliquot.cluster import pods
from aliquot.cluster.facts import Facts
from aliquot.cluster.installs import Manager
from aliquot.cluster.proofs.store import read_proofs, withdraw_proofs
from aliquot.deploy.apply.leftovers import await_gone
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.deploy.apply.writes import delete_exactly
from aliquot.deploy.ownership import verified_record
from aliquot.deploy.plan import driver_holds, pod_security, slicing
from aliquot.deploy.plan.model import MetadataPatch
from aliquot.deploy.plan.planner import placed_at
from aliquot.deploy.preflight.access import Permission, lacking, to_change_release
from aliquot.deploy.preflight.ownership import busy_release
from aliquot.errors import RefusedError
from aliquot.helm.program import Helm
from aliquot.inventory.queue_tree import KAI_DEFAULT_QUEUES
from aliquot.kube import kinds
from aliquot.model.finding import Finding
from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, GPU_POOLS, HAMI_ISOLATOR, KAI_SCHEDULER, TENANCY
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.chart_objects import CRDS
from aliquot.upstream.object_names import RELEASE_NAME_ANNOTATION
from aliquot.util import objects
from aliquot.util.trees import Tree
from aliquot.util.wording import count, some

ORDER = (TENANCY, KAI_SCHEDULER, HAMI_ISOLATOR, GPU_FRACTIONING, GPU_POOLS, GPU_OPERATOR)
"""KAI goes before the enforcer, so that no fraction starts without its cap; the driver goes last."""
_UNDER_PROOF = frozenset({KAI_SCHEDULER, HAMI_ISOLATOR, GPU_FRACTIONING, GPU_OPERATOR})
"""A proof of the cap is about these. A new install of the same versions must not inherit it."""


@dataclass(frozen=True)
class Uninstall:
    """The steps of uninstall.yml."""

    run: DeployRun

    def plan(self) -> StepResult:
        """Return what would be removed and take the lock if there is any, or refuse if removing it is unsafe."""
        result = self._describe()
        if not result.changed or self.run.check_mode:
            return result
        self.run.take_lock()
        try:
            return self._describe()
        except BaseException:
            self.run.lock.release()
            raise

    def remove(self, name: str) -> StepResult:
        place = self._releases(self.run.read_facts()).get(name)
        if place is None:
            return StepResult(message="not aliquot's")
        if name in _UNDER_PROOF:
            with self.run.writing() as may_write:
                if may_write:
                    withdraw_proofs(self.run.cluster)
        self.run.remove(name)
        with self.run.writing() as may_write:
            if may_write:
                await_gone(self.run.cluster, name, place.partition("/")[0], self.run.helm_seconds)
        return StepResult(True, f"removed {place}")

    def sweep(self) -> StepResult:
        leftovers = self._leftovers(self.run.read_facts())
        if leftovers:
            with self.run.writing() as may_write:
                for item in leftovers if may_write else ():
                    delete_exactly(self.run.cluster, item)
        return StepResult(bool(leftovers), f"deleted {count(len(leftovers), 'object')}")

    def undo_edits(self) -> StepResult:
        return self.run.edit(self._edits(Facts(self.run.cluster)))

    def _edits(self, facts: Facts) -> tuple[MetadataPatch, ...]:
        """Return the patches that give namespaces their Pod Security level back, and nodes their whole GPUs."""
        if facts.record is None:
            return ()
        return (
            *pod_security.edits(facts.cluster.list(kinds.NAMESPACE, metadata_only=True), ()),
            *slicing.edits((), facts.nodes),
            *driver_holds.edits_to_drop(facts.nodes),
        )

    def _describe(self) -> StepResult:
        spec, facts = self.run.spec, self.run.read_facts()
        releases, leftovers = self._releases(facts), self._leftovers(facts)
        lines = [f"Uninstall from {spec.name} (context {spec.context})", ""]
        lines += [f"{TITLES[name]}: remove {place}" for name, place in releases.items()]
        lines += [f"delete {item['kind']} {objects.full_name(item)}" for item in leftovers]
        if _UNDER_PROOF & releases.keys() and (proved := read_proofs(facts.cluster).proved):
            lines.append(f"withdraw the stored proofs of {count(len(proved), 'node')}")
        lines += map(str, edits := self._edits(facts))
        remarks = [
            f"the {TITLES[name]} stays: it belongs to {install.described}"
            for name, installs in facts.installs.items()
            for install in installs
            if name not in releases
        ]
        has_work = bool(releases or leftovers or edits)
        if has_work:
            blockers = list(self._blockers(facts, releases))
            said = [f"{each.message}. {each.next_step}" for each in blockers]
            if blockers and not self.run.check_mode:
                raise RefusedError("\n  ".join(["uninstall is refused. Nothing was changed.", *said]))
            remarks += [f"a real run would be refused: {text}" for text in said]
        kept = [
            what
            for what, goes in (("queues", spec.uninstall_queues), ("CRDs", spec.uninstall_crds))
            if not goes
        ]
        lines += ["", f"Kept: {', '.join([*kept, 'namespaces'])} and every tenant's pod.", *remarks]
        return StepResult(
            has_work,
            "there are things to remove" if has_work else "nothing to remove",
            remarks,
            "\n".join(lines) + "\n",
            cluster_uid=facts.uid,
        )

    def _blockers(self, facts: Facts, releases: dict[str, str]) -> Iterator[Finding]:
        spec = self.run.spec
        tenants = [objects.full_name(pod) for pod in facts.gpu_pods if not pods.is_reservation(pod)]
        if tenants and spec.allow.get("uninstall") != spec.name:
            yield Finding(
                f"{count(len(tenants), 'pod')} would be left without a scheduler, a cap or a driver: {some(tenants)}",
                f"Stop them, or add aliquot_allow: {{uninstall: {spec.name}}}.",
            )
        yield from filter(None, [self.run.lock.rival()])
        needed: set[Permission] = set()
        for name, place in releases.items():
            component = placed_at(spec.components[name], place)
            release = facts.release(component.release, component.namespace)
            yield from busy_release(name, release, self.run.lock, spec.allow.get("recover", []))
            needed.update(to_change_release(name, component.namespace))
        yield from lacking(self.run.cluster, needed, check_mode=False)
        if releases:
            Helm(spec)  # If there is no Helm, this fails now and not half-way.

    def _releases(self, facts: Facts) -> dict[str, str]:
        """Return the releases that aliquot installed, unless someone else manages them now."""
        recorded = record.releases if (record := verified_record(facts)) else {}
        return {
            name: recorded[name]
            for name in ORDER
            if name in recorded
            and self.run.spec.components[name].managed
            and all(install.manager is Manager.ALIQUOT for install in facts.installs.get(name, []))
        }

    def _leftovers(self, facts: Facts) -> list[Tree]:
        """Return the idle reservation pods, and the queues and CRDs that the user asked to have deleted."""
        if facts.record is None:
            return []
        spec, leaving = self.run.spec, self._releases(facts)
        gone = {
            name
            for name, installs in facts.installs.items()
            if spec.components[name].managed and (name in leaving or not installs)
        }
        doomed: list[Tree] = []
        if KAI_SCHEDULER in gone:
            in_use = {group for pod in facts.fraction_pods for group in pods.groups_of(pod)}
            doomed += [
                pod
                for pod in facts.gpu_pods
                if pods.is_reservation(pod) and in_use.isdisjoint(pods.groups_of(pod))
            ]
        if spec.uninstall_queues:
            ours = spec.components[TENANCY].release
            doomed += [
                queue
                for name, queue in facts.queues.items()
                if objects.annotations(queue).get(RELEASE_NAME_ANNOTATION) == ours
                or (name in KAI_DEFAULT_QUEUES and KAI_SCHEDULER in gone)
            ]
        if spec.uninstall_crds:
            names = {crd for name in gone for crd in CRDS.get(name, ())}
            doomed += [
                crd
                for crd in self.run.cluster.list(kinds.CRD, metadata_only=True)
                if objects.name(crd) in names
            ]
        return [item for item in doomed if not objects.is_deleting(item)]
