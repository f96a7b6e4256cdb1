"""Measures a half's kernel throughput alone, and beside a neighbour that runs the same kernels."""

from dataclasses import dataclass

from aliquot.suite.gpu.booked_card import BookedCard
from aliquot.util.trees import Tree

KERNEL_BLOCKS = {"large": 1024, "small": 8}
"""A large kernel has work for every multiprocessor, and a small one leaves most of them idle."""
MEASURED_MS = 2000
STEADY_WITHIN = 0.1


@dataclass(frozen=True)
class Throughput:
    """The kernels of one size that a half completes in a second."""

    alone_before: float
    beside_neighbour: float
    alone_after: float

    @property
    def kept_percent(self) -> float:
        """Return how much of its speed the half keeps beside the neighbour."""
        return 100 * self.beside_neighbour / ((self.alone_before + self.alone_after) / 2)

    @property
    def is_steady(self) -> bool:
        """Return whether the half was as fast alone both times. A card that heats up, for one, is not."""
        return abs(self.alone_after - self.alone_before) <= STEADY_WITHIN * self.alone_before

    @property
    def evidence(self) -> Tree:
        rates = {f"{name}_per_second": round(rate, 1) for name, rate in vars(self).items()}
        return rates | {"kept_percent": round(self.kept_percent, 1), "steady": self.is_steady}


def measure(card: BookedCard, blocks: int) -> Throughput:
    """Measure pod A with pod B idle, then busy, and then idle again."""

    def rate() -> float:
        count = card.a.step(f"throughput:ms={MEASURED_MS},blocks={blocks}")
        return float(count["kernels"] / count["seconds"])

    card.booking()
    before = rate()
    card.b.step(f"busy:blocks={blocks}")
    try:
        beside = rate()
    finally:
        # This fails if the neighbour stopped early. It also keeps an MPS client from being killed at work.
        card.b.step("rest")
    return Throughput(before, beside, rate())
