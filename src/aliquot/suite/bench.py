"""What a check works with. It places probes only where that cannot cost a tenant anything."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from aliquot import objects, versions
from aliquot.errors import ClusterError
from aliquot.kube import Cluster, kinds
from aliquot.nodes import is_gpu_node
from aliquot.spec import KAI_SCHEDULER, PoolKind, Spec
from aliquot.suite import room, targets
from aliquot.suite.card import HALF, Card
from aliquot.suite.outcomes import Failed, NotApplicable, Stop, Untested
from aliquot.suite.probes import ProbePod, refusal
from aliquot.suite.promises import PROMISES
from aliquot.suite.room import Room
from aliquot.suite.timeouts import Timeouts
from aliquot.suite.waiting import TimedOut
from aliquot.suite.workspace import Workspace
from aliquot.trees import Tree, dig

_FIRST_WITH_PREEMPTION_DELAY = (0, 17, 0)
_NODES_NAMED = 5


@dataclass(frozen=True)
class Options:
    timeouts: Timeouts = field(default_factory=Timeouts)
    nodes: tuple[str, ...] = ()
    allow_pending: bool = False


class Bench:
    def __init__(self, cluster: Cluster, spec: Spec, options: Options) -> None:
        self.cluster, self.spec, self._options = cluster, spec, options
        self.promise = PROMISES[spec.mode]
        self.workspace = Workspace(cluster, spec, options.timeouts)
        self.nodes = {objects.name(n): n for n in cluster.list(kinds.NODE) if is_gpu_node(n)}
        self.tested: dict[str, list[Tree]] = {}
        """The nodes on which a probe started, each with the devices on which one ran a kernel."""
        self._card: Card | None = None
        self._booking_failure: Stop | None = None

    def whole_gpu(self) -> ProbePod:
        """A running probe with a GPU of its own."""
        self.tidy(keep_card=False)  # the halves may hold the only free GPU
        node = self._node_with_free_gpu(for_fractions=False)
        (probe,) = self._place(["whole"], None, node)
        self.open(probe)
        return probe

    def halves(self) -> Card:
        """Two running halves that KAI has booked on one GPU. Checks share them, and find them empty."""
        if self._booking_failure:
            raise self._booking_failure
        if self._card is None:
            if not any(pool.kind is PoolKind.FRACTIONAL for pool in self.spec.pools):
                raise NotApplicable("the inventory declares no fractional pool")
            try:
                self._card = self._book(self._node_with_free_gpu(for_fractions=True))
            except (Failed, TimedOut) as failure:
                self._booking_failure = failure  # or each check would sit out the same deadline
                raise
        return self._card

    @contextmanager
    def card(self) -> Iterator[Card]:
        """The halves, known to be alone on one card. If that changes, what was seen proves nothing."""
        try:
            card = self.halves()
        except Failed as failure:
            raise Untested(f"two halves could not be set up: {failure}") from None
        if misplacement := card.misplacement():
            raise Untested(f"{card.node}: {misplacement}, so filling it could hurt a tenant.")
        try:
            yield card
        except Stop as stop:
            if not isinstance(stop, Untested):
                card.booking()
                self._empty(card)
            raise
        card.booking()
        self._empty(card)

    def one_more_half(self, node: str) -> ProbePod:
        """Submit a half that may not fit, and return it bound, or refused and already deleted."""
        has_room = self.survey(node).free_gpus > 0
        if not has_room and not self._options.allow_pending and (hazard := self._hazard_of_pending(node)):
            raise NotApplicable(f"it would leave a half Pending, and {hazard}. Opt in with --allow-pending.")
        if has_room:
            return self._place(["extra"], HALF, node)[0]
        probe = self.workspace.submit("extra", HALF, node)
        probe.await_placement(accept_refusal=lambda: True)
        if not probe.node:
            self.workspace.remove([probe])
        return probe

    def open(self, probe: ProbePod) -> None:
        """Wait for a bound probe to start, and have it open its GPU, which also runs a first kernel."""
        probe.await_start()
        devices = self.tested.setdefault(str(probe.node), [])
        probe.device = probe.step("open")
        if (device := {key: probe.device[key] for key in ("uuid", "name")}) not in devices:
            devices.append(device)

    def uuid_of(self, fraction: ProbePod) -> str:
        """A bound fraction's GPU: as seen from inside, or beside a tenant as its reservation pod saw it."""
        group = self.survey(str(fraction.node)).groups.get(fraction.group or "")
        if group and not group.tenants:
            self.open(fraction)
            return str(fraction.device["uuid"])
        if not group or not group.uuid:
            raise Untested(f"{fraction.node}: no reservation pod says which GPU {fraction} is on.")
        return group.uuid

    def survey(self, node: str) -> Room:
        # Bind requests first: a pod that is bound in between then shows twice and not never.
        requests = self.cluster.list(kinds.BIND_REQUEST)
        pods = self.cluster.list(kinds.POD, fields=f"spec.nodeName={node}")
        return room.survey(self.nodes[node], pods, requests, self.workspace.run_id)

    def tidy(self, *, keep_card: bool) -> None:
        """Remove what the last check left. A card is not kept after a check that could not finish on it."""
        if not keep_card:
            self._card = None
        self.workspace.remove_all_but([self._card.a, self._card.b] if self._card else [])

    def _empty(self, card: Card) -> None:
        """The check has its answer already, so trouble here only means that the next one books again."""
        try:
            for half in (card.a, card.b):
                half.step("free")
        except (Stop, ClusterError):
            self._card = None

    def _node_with_free_gpu(self, *, for_fractions: bool) -> str:
        """The node with the fewest shared GPUs, where a half is least likely to land beside a tenant."""
        pods_on: dict[str, list[Tree]] = defaultdict(list)
        for pod in self.cluster.list(kinds.POD, fields="status.phase!=Succeeded,status.phase!=Failed"):
            pods_on[dig(pod, "spec.nodeName", "")].append(pod)
        candidates, reasons = [], []
        for name in self._options.nodes or self.nodes:
            seen = room.survey(self.nodes[name], pods_on[name], [], self.workspace.run_id)
            reason = targets.unfit(self.nodes[name], self.spec, for_fractions=for_fractions)
            if reason or not seen.free_gpus:
                reasons.append(f"{name}: {reason or 'every GPU is in use'}")
            else:
                candidates.append((len(seen.groups), -seen.free_gpus, name))
        if candidates:
            return min(candidates)[-1]
        more = [f"and {len(reasons) - _NODES_NAMED} more"] if len(reasons) > _NODES_NAMED else []
        detail = "; ".join(reasons[:_NODES_NAMED] + more) or "the cluster has no GPU node"
        raise Untested(f"no free GPU ({detail}). The suite needs one that no pod uses.")

    def _book(self, node: str) -> Card:
        """Submit halves until two are alone on a GPU.

        Bin-packing puts a half beside a tenant wherever one fits, and spreading gives each half a GPU of its
        own. Such halves stay until the pair is found, to steer the next one. They never touch their GPU.
        """
        placed: dict[str, ProbePod] = {}
        while True:
            seen = self.survey(node)
            ours = max(
                (group.ours for group in seen.groups.values() if not group.tenants), key=len, default=[]
            )
            if len(ours) >= 2:
                break
            if not ours and not seen.free_gpus:
                raise Untested(f"{node}: a tenant took the last free GPU before two halves could book it.")
            for probe in self._place(["half"] * (2 - len(ours)), HALF, node):
                if probe.group is None:
                    raise Failed(
                        f"{node}: {probe} was bound with no share of a GPU. Check KAI's sharing mode."
                    )
                placed[objects.full_name(probe.pod)] = probe
        a, b = (placed[name] for name in sorted(ours)[:2])
        self.workspace.remove_all_but([a, b])
        card = Card(
            a, b, node, targets.card_mib(self.nodes[node]) or 0, self.promise, lambda: self.survey(node)
        )
        self.open(a)
        self.open(b)
        return card

    def _place(self, names: list[str], fraction: float | None, node: str) -> list[ProbePod]:
        """Submit pods into room that was seen free. Give up on a refusal unless waiting is harmless."""

        def accept_refusal() -> bool:
            return bool(self._hazard_of_pending(node)) or not self.survey(node).free_gpus

        probes = [self.workspace.submit(name, fraction, node) for name in names]
        for probe in probes:
            probe.await_placement(accept_refusal)
            if not probe.node:
                raise Untested(f"{node}: there was room for {probe}, but KAI says: {refusal(probe.pod)}.")
        return probes

    def _hazard_of_pending(self, node: str) -> str | None:
        if self.cluster.list(kinds.DEPLOYMENT, self._kai_namespace, labels="app=node-scale-adjuster"):
            return "KAI's scale adjuster could buy a node for it"
        if not self._has_preemption_delay and self.survey(node).tenants:
            return f"KAI before v0.17 could evict a tenant of {node} to make room"
        return None

    @property
    def _kai_namespace(self) -> str:
        return self.spec.components[KAI_SCHEDULER].namespace

    @cached_property
    def _has_preemption_delay(self) -> bool:
        """By the scheduler that really runs. One whose version cannot be told counts as old."""
        scheduler = self.cluster.get(kinds.DEPLOYMENT, "kai-scheduler-default", self._kai_namespace)
        version = scheduler and versions.parse(objects.image_tag(objects.containers(scheduler)[0]["image"]))
        return bool(version and version >= _FIRST_WITH_PREEMPTION_DELAY)
