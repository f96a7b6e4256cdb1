"""Defines the node under test, which a check gets from the fixture `node`."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial

from aliquot.cluster.nodes import allocatable_gpus
from aliquot.errors import ClusterError
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.cluster.occupancy import NodeOccupancy, SharedGpu, shortage
from aliquot.suite.gpu import pending_risks
from aliquot.suite.gpu.beside_tenants import BesideTenants
from aliquot.suite.gpu.booked_card import BookedCard
from aliquot.suite.guarantees import EnforcementGap
from aliquot.suite.outcomes import (
    CapNotHolding,
    CheckEnded,
    Failed,
    NoFreeGpu,
    NotApplicable,
    NotPlaced,
    Untested,
)
from aliquot.suite.pods.manifests import PROBE_REQUESTS
from aliquot.suite.pods.probe_specs import HALF_GPU, WHOLE_GPU, ProbeSpec
from aliquot.suite.pods.probes import ProbePod, refusal
from aliquot.suite.waiting import TimedOut
from aliquot.util import objects
from aliquot.util.trees import Tree
from aliquot.util.wording import some

_A_PROBE = {"spec": {"containers": [{"resources": {"requests": PROBE_REQUESTS}}]}}


class NodeUnderTest:
    """This is one GPU node. Its methods place probes only where that cannot cost a tenant anything."""

    def __init__(self, cluster: ClusterUnderTest, name: str) -> None:
        self.cluster_under_test, self.name = cluster, name
        self.api, self.spec, self.workspace = cluster.api, cluster.spec, cluster.workspace
        self.guarantees, self.timeouts = cluster.guarantees, cluster.timeouts
        self.card_mib = cluster.card_mib(name) or 0
        self._probe_specs: dict[ProbePod, ProbeSpec] = {}
        """The suite's pods on this node, each with its spec."""
        self._card: BookedCard | None = None
        self._card_terms: object = None
        """What the kept card was booked for. A check that asks for the same gets that card."""
        self._setup_failure: CheckEnded | None = None
        self.ran_beside_tenants = False
        """Whether the current check has turned to small fractions, for want of an idle card."""

    @cached_property
    def beside_tenants(self) -> BesideTenants:
        return BesideTenants(self)

    @property
    def gpu_count(self) -> int:
        """Return how many nvidia.com/gpu the node offers, whether they are free or not."""
        return allocatable_gpus(self.cluster_under_test.nodes[self.name])

    @property
    def has_card(self) -> bool:
        return self._card is not None

    @property
    def has_whole_card(self) -> bool:
        return self._card is not None and not self._card.is_beside_tenants

    @property
    def probes(self) -> list[ProbePod]:
        return list(self._probe_specs)

    def occupancy(self) -> NodeOccupancy:
        """Return who is on the node's GPUs now, and how many of them are free."""
        return self.cluster_under_test.occupancy(self.name)

    def if_known(self, gap: EnforcementGap) -> EnforcementGap | None:
        """Return the gap if it is a known limit of the enforcer's release that runs. If not, an escape fails."""
        return gap if self.guarantees.has_gap(gap, self.cluster_under_test.enforcer_versions) else None

    def need_free_gpus(self, count: int) -> None:
        """End the check unless this many GPUs are free. The booked card is given up if that is needed."""
        if self.gpu_count < count:
            raise NotApplicable(f"it needs {count} GPUs on one node, and {self.name} has {self.gpu_count}")
        if (seen := self.occupancy()).free_gpus < count and self.has_card:
            self.discard_card()
            seen = self.occupancy()
        if seen.free_gpus < count:
            raise NoFreeGpu(f"{self.name} has {seen.free_gpus} free GPUs, and this check needs {count}.")
        self.need_room_for_probes(1, beside=seen.pods)

    def need_room_for_probes(self, count: int, *, beside: list[Tree]) -> None:
        """Raise NoFreeGpu if a probe would stay Pending for want of CPU, memory or a place among these pods."""
        others = beside + [_A_PROBE] * (count - 1)
        if resource := shortage(self.cluster_under_test.nodes[self.name], others, _A_PROBE):
            raise NoFreeGpu(f"{self.name}: it has too little {resource!r} left for a probe.")

    def whole_gpu(self, probe_spec: ProbeSpec = WHOLE_GPU) -> ProbePod:
        """Return a running probe that has opened a GPU of its own."""
        self.need_free_gpus(probe_spec.gpus)
        probe = self.place(probe_spec)
        self.open(probe)
        return probe

    def halves(self, a: ProbeSpec = HALF_GPU, b: ProbeSpec = HALF_GPU) -> BookedCard:
        """Return a card that two running pods have booked whole. Checks share the pods, and find them empty."""

        def book_and_open() -> BookedCard:
            card = self._book_whole(a, b)
            self.open(card.a)
            self.open(card.b)
            return card

        return self._kept((a, b)) or self._keep((a, b), book_and_open, is_plain=a == b == HALF_GPU)

    def card(self, a: ProbeSpec = HALF_GPU, b: ProbeSpec = HALF_GPU) -> AbstractContextManager[BookedCard]:
        """Provide a card whose two pods are alone on it. If that changes, the check becomes untested."""
        return self._using(partial(self.halves, a, b))

    def any_pair(self, a: ProbeSpec = HALF_GPU, *, processes: int = 1) -> BookedCard:
        """Return `halves` if a card is idle, and otherwise two small fractions beside tenants.

        `processes` is the most CUDA processes that the check will have in pod A at once.
        """
        if card := self._kept((a, processes)):
            self.ran_beside_tenants = True
            return card
        try:
            return self.halves(a)
        except NoFreeGpu as no_idle_card:
            with self._on_small_fractions(no_idle_card):
                book_and_open = partial(self.beside_tenants.book_and_open, a, processes)
                return self._keep((a, processes), book_and_open, is_plain=a == HALF_GPU)

    def any_card(self, a: ProbeSpec = HALF_GPU, *, processes: int = 1) -> AbstractContextManager[BookedCard]:
        """Provide `any_pair`, as `card` does. Its pods may together allocate A's limit plus the card's overshoot."""
        return self._using(partial(self.any_pair, a, processes=processes))

    def book_pair(self) -> BookedCard:
        """Return a new, running pair as `any_pair` chooses it. Pod B has opened the card, and A has not called CUDA."""
        self.discard_card()
        try:
            card = self._book_whole(HALF_GPU, HALF_GPU)
        except NoFreeGpu as no_idle_card:
            with self._on_small_fractions(no_idle_card):
                return self.beside_tenants.book_and_open_guard(HALF_GPU)
        self.open(card.b)
        card.a.await_start()
        return card

    def any_fraction(self, *, pods: int = 1, devices: int = 1) -> ProbeSpec:
        """Return a half if enough cards are idle, and if none is, a small fraction that fits beside tenants.

        Each of `devices` cards has room for `pods` of them. KAI chooses the cards, so these pods
        may do no more than list their GPUs.
        """
        try:
            self.need_free_gpus(devices)
        except NoFreeGpu as too_few:
            if devices > 1 and self.occupancy().free_gpus:
                raise
            with self._on_small_fractions(too_few):
                return self.beside_tenants.fraction(pods, devices)
        return HALF_GPU

    def discard_card(self) -> None:
        """Remove the booked card's pods, so that the next check books a new one."""
        if self._card:
            self.remove(self._card.a, self._card.b)

    def book(self, *probe_specs: ProbeSpec) -> list[ProbePod]:
        """Return one bound pod for each spec, in order, alone on one GPU. They have not opened it."""
        self.need_free_gpus(1)
        return self._fill(probe_specs, beside=None)

    def join(self, neighbour: ProbePod, probe_spec: ProbeSpec) -> ProbePod:
        """Return a new pod on the GPU that `neighbour` has to itself."""
        return self._fill([self._probe_specs[neighbour], probe_spec], beside=neighbour)[1]

    def place(self, probe_spec: ProbeSpec) -> ProbePod:
        """Return a bound pod. It must fit in what was seen to be free. A fraction may land beside a tenant."""
        return self._place([probe_spec])[0]

    def attempt(self, probe_spec: ProbeSpec) -> ProbePod:
        """Submit a pod that may not fit, and return it bound, or refused and already deleted."""
        if self.occupancy().free_gpus:
            return self.place(probe_spec)
        with pending_risks.pending_on_purpose(self.cluster_under_test, self.name):
            probe = self.submit(probe_spec)
            probe.await_placement(accept_refusal=lambda: True)
            if not probe.node:
                self.remove(probe)
        return probe

    def submit(self, probe_spec: ProbeSpec) -> ProbePod:
        """Create a pod without waiting. One that may stay Pending belongs inside `pending_on_purpose`."""
        probe = self.workspace.submit(probe_spec, self.name)
        self._probe_specs[probe] = probe_spec
        return probe

    def await_bound(self, probes: Sequence[ProbePod]) -> None:
        """Wait until KAI has bound pods that fit in what was seen to be free, or raise NoFreeGpu.

        The scheduler may not have seen a GPU come free, so a refusal is waited out where that is harmless.
        """

        def accept_refusal() -> bool:
            is_risky = bool(pending_risks.of_pending(self.cluster_under_test, self.name))
            return is_risky or not self.occupancy().free_gpus

        for probe in probes:
            try:
                probe.await_placement(accept_refusal)
            except Failed:
                # KAI may give a pod the room of one that is terminating, and then leaves it Pending with no message.
                seen = self.occupancy()
                if leaving := {objects.full_name(pod) for pod in seen.pods if objects.is_deleting(pod)} & set(
                    seen.tenants
                ):
                    raise NoFreeGpu(
                        f"{self.name}: {probe} may be waiting for {some(leaving, 2)} to terminate."
                    ) from None
                raise
            if not probe.node:
                raise NotPlaced(
                    f"{self.name}: there was room for {probe}, but KAI says: {refusal(probe.pod)}."
                )

    def devices_in(self, probe: ProbePod) -> list[str]:
        """Return the UUIDs that a bound probe sees.

        This is safe beside a tenant. The probe allocates nothing, and the context that HAMi-core opens for a
        moment fits in the share that the probe has booked.
        """
        probe.await_start()
        self.cluster_under_test.tested.setdefault(self.name, [])
        return [device["uuid"] for device in probe.step("devices")["devices"]]

    def open(self, probe: ProbePod) -> None:
        """Wait for a bound probe to start, and have it open its GPU, which on an idle card runs a first kernel."""
        probe.await_start()
        devices = self.cluster_under_test.tested.setdefault(self.name, [])
        probe.device = probe.step("open")
        if (device := {key: probe.device[key] for key in ("uuid", "name")}) not in devices:
            devices.append(device)

    def uuid_of(self, fraction: ProbePod) -> str:
        """Return a bound fraction's GPU, as seen from inside or, beside a tenant, by its reservation pod."""
        group = self.occupancy().groups.get(fraction.group or "")
        if group and not group.tenants:
            self.open(fraction)
            return str(fraction.device["uuid"])
        if not group or not group.uuid:
            raise Untested(f"{self.name}: no reservation pod says which GPU {fraction} is on.")
        return group.uuid

    def remove(self, *probes: ProbePod) -> None:
        """Delete pods, and wait until the GPUs that only they used are free again."""
        if self._card and {self._card.a, self._card.b} & set(probes):
            self._card = None
        for probe in probes:
            self._probe_specs.pop(probe, None)
        self.workspace.remove(probes)

    def clean_up(self, *, keep_card: bool) -> None:
        """Remove the suite's pods from the node, except those of the booked card if `keep_card` is set."""
        kept = {self._card.a, self._card.b} if self._card and keep_card else set()
        self.remove(*(self._probe_specs.keys() - kept))

    def _kept(self, terms: object) -> BookedCard | None:
        """Return the kept card if it was booked on these terms, and its pods will outlast one more check."""
        return self._card if self._card and self._card_terms == terms and self._card.is_fresh else None

    def _keep(self, terms: object, book_and_open: Callable[[], BookedCard], *, is_plain: bool) -> BookedCard:
        """Book a new card in place of the kept one. If plain pods cannot be set up, later checks are told so."""
        if self._setup_failure and is_plain:
            raise self._setup_failure
        self.discard_card()
        try:
            self._card, self._card_terms = book_and_open(), terms
        except (Failed, TimedOut) as failure:
            if is_plain:
                self._setup_failure = failure  # or each check would sit out the same deadline
            raise
        return self._card

    def _book_whole(self, a: ProbeSpec, b: ProbeSpec) -> BookedCard:
        asked_at = time.monotonic()
        first, second = self.book(a, b)
        return BookedCard(first, second, self.name, self.card_mib, self.guarantees, self.occupancy, asked_at)

    @contextmanager
    def _on_small_fractions(self, no_idle_card: NoFreeGpu) -> Iterator[None]:
        """Surround a turn to small fractions after a try at an idle card. Without a cap, raise that try's exception."""
        if not self.guarantees.caps_memory:
            raise no_idle_card
        self.clean_up(keep_card=False)
        self.ran_beside_tenants = True
        try:
            yield
        except NoFreeGpu:
            # A node with an idle card is not full. If KAI refused the halves there, that must not pass for no room.
            if self.occupancy().free_gpus:
                raise no_idle_card from None
            raise

    @contextmanager
    def _using(self, get_card: Callable[[], BookedCard]) -> Iterator[BookedCard]:
        try:
            card = get_card()
        except Failed as failure:
            raise Untested.because("two fractions could not be set up", failure) from None
        card.confirm_placement()
        try:
            yield card
        except CapNotHolding:
            try:
                self._empty(card)
            except (CheckEnded, ClusterError):  # the escape stands, whatever has become of the card
                self._card = None
            raise
        except CheckEnded as ended:
            if not isinstance(ended, Untested):
                self._empty(card)
            raise
        self._empty(card)

    def _empty(self, card: BookedCard) -> None:
        """Confirm that the card is still safe to use, and have its pods free their memory."""
        if card is not self._card:
            return
        card.booking()
        try:
            for half in (card.a, card.b):
                half.step("free")
        except (CheckEnded, ClusterError):  # this check has its outcome, and the next books a new card
            self._card = None

    def _fill(self, wanted: Sequence[ProbeSpec], beside: ProbePod | None) -> list[ProbePod]:
        """Submit pods until one for each spec is on a GPU with nobody else, and return those.

        Bin-packing puts a fraction beside a tenant wherever one fits, and spreading gives each a GPU of its
        own. Such pods stay until the set is complete, to steer the next one. They never touch their GPU.
        """
        placed = [beside] if beside else []
        while True:
            seen = self.occupancy()
            groups = [group for name, group in seen.groups.items() if not beside or name == beside.group]
            matched = max((self._match(wanted, placed, group) for group in groups), key=len, default={})
            if len(matched) == len(wanted):
                self.remove(*(set(placed) - set(matched.values())))
                return [matched[index] for index in range(len(wanted))]
            if not matched and (beside or not seen.free_gpus):
                raise NoFreeGpu(f"{self.name}: a tenant took the GPU before the suite could book it whole.")
            missing = [each for index, each in enumerate(wanted) if index not in matched]
            self.need_room_for_probes(len(missing), beside=seen.pods)
            for probe in self._place(missing):
                if probe.group is None:
                    message = f"{self.name}: {probe} was bound with no share of a GPU."
                    raise Failed(message, "Check KAI's sharing mode.")
                placed.append(probe)
            if len(placed) > len(wanted) * (len(wanted) + self.gpu_count):
                raise Untested(f"{self.name}: KAI keeps placing the suite's pods on different GPUs.")

    def _match(
        self, wanted: Sequence[ProbeSpec], placed: list[ProbePod], gpu: SharedGpu
    ) -> dict[int, ProbePod]:
        """Return the GPU's pods by the index of their spec in `wanted`, or {} if it has any other pod."""
        matched: dict[int, ProbePod] = {}
        for probe in (each for each in placed if objects.full_name(each.pod) in gpu.ours):
            fitting = [index for index, each in enumerate(wanted) if each == self._probe_specs[probe]]
            if unmatched := [index for index in fitting if index not in matched]:
                matched[unmatched[0]] = probe
        return matched if len(matched) == len(gpu.ours) and not gpu.tenants else {}

    def _place(self, probe_specs: Sequence[ProbeSpec]) -> list[ProbePod]:
        probes = [self.submit(probe_spec) for probe_spec in probe_specs]
        self.await_bound(probes)
        return probes
