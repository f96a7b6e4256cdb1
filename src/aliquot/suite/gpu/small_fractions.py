"""Sizes the two small fractions with which a limit is tried beside tenants.

The prober tries to pass its limit by a margin. The guard books all that the prober could then take beyond its own
share, so the two hold no more than they have booked even where nothing caps them.
"""

from dataclasses import dataclass, replace
from functools import cache

from aliquot.suite.guarantees import CONTEXT_ALLOWANCE_MIB, ROUNDING_MIB, ModeGuarantees
from aliquot.suite.pods.probe_specs import ProbeSpec
from aliquot.upstream.pod_keys import MEMORY_ANNOTATION
from aliquot.util.trees import Tree

MARGIN_MIB = 128
"""How far past its limit the prober tries to go."""
_LEAST_LIMIT_MIB = 1024
_LEAST_USABLE_MIB = 384
"""What the prober's limit leaves for allocations once its contexts are paid for."""
_CONTEXT_MIB_UP_TO = {24576: 576, 49152: 768}
"""The allowance for a context on smaller cards. A T4's is reported to take 102 MiB, and an A100's about 420."""


@dataclass(frozen=True)
class SmallFractions:
    """These are the requests of a prober and its guard, and the figures that they follow from, all in MiB."""

    prober_mib: int
    guard_mib: int
    prober_limit_mib: int
    """The limit that KAI derives from the prober's request."""
    guard_limit_mib: int
    context_mib: int
    """The most that each process's CUDA context may take, whether or not the enforcer counts it."""
    processes: int
    """How many of the prober's processes may have a context at once. The guard has one."""

    @property
    def booked_mib(self) -> int:
        return self.prober_mib + self.guard_mib

    @property
    def tried_mib(self) -> int:
        """Return the most that the two pods together may allocate at any time."""
        return self.prober_limit_mib + MARGIN_MIB


@cache
def _size(card_mib: int, rounds_up: bool, processes: int) -> SmallFractions:
    context_mib = next(
        (mib for most, mib in _CONTEXT_MIB_UP_TO.items() if card_mib <= most), CONTEXT_ALLOWANCE_MIB
    )
    prober_mib = max(_LEAST_LIMIT_MIB, processes * context_mib + _LEAST_USABLE_MIB)
    if rounds_up:  # ask for just under a whole percent, so that every version of KAI gives the same limit
        prober_mib = bookable_mib(card_mib) * -(-100 * prober_mib // card_mib) // 100 - 1
    limit_mib = portion_limit_mib(prober_mib, card_mib) if rounds_up else prober_mib
    most_held_mib = limit_mib + MARGIN_MIB + (processes + 1) * context_mib
    guard_mib = most_held_mib + never_offered_mib(card_mib) - prober_mib
    guard_limit_mib = portion_limit_mib(guard_mib, card_mib) if rounds_up else guard_mib
    return SmallFractions(prober_mib, guard_mib, limit_mib, guard_limit_mib, context_mib, processes)


def size_for(card_mib: int, guarantees: ModeGuarantees, processes: int = 1) -> SmallFractions:
    """Return the smallest pair of fractions that can try a limit on a card with this memory label."""
    return _size(card_mib, guarantees.limit_tolerance > 0, processes)


def never_offered_mib(card_mib: int) -> int:
    """Return an upper estimate of the memory that the card's label counts and CUDA never offers.

    The guard books it too. If it did not, a tenant that booked the rest of the card could come up short by as much.
    """
    return max(512, card_mib // 64)


def bookable_mib(card_mib: int) -> int:
    """Return the memory of a card that every version of KAI will book."""
    return max(card_mib - card_mib % ROUNDING_MIB, 1)


def portion_limit_mib(request_mib: int, card_mib: int) -> int:
    """Return the highest limit that HamiCore gives for a request in MiB. KAI rounds it up to a percent of the card."""
    return card_mib * -(-100 * request_mib // bookable_mib(card_mib)) // 100


def small(probe_spec: ProbeSpec, name: str, mib: int) -> ProbeSpec:
    """Return the spec with a request of so many MiB in place of its annotations. Its probe refuses to run a kernel."""

    def edit(pod: Tree) -> None:
        if probe_spec.edit:
            probe_spec.edit(pod)
        for container in pod["spec"]["containers"]:
            container["command"].append("--no-kernels")

    return replace(probe_spec, name=name, annotations={MEMORY_ANNOTATION: str(mib)}, edit=edit)
