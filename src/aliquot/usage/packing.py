"""Finds how few cards a set of shares fits on.

That is bin packing, for which no fast exact method exists. `fewest_cards` gives the better of two packings that it
really makes, and `lower_bound` a number that no packing can beat. Where the two agree, the packing is the best.
"""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Collection

MOST_SIZES = 64
"""With more different sizes than this, only the faster method is tried."""


def fewest_cards(shares: Collection[int], card_mib: int) -> int:
    """Return the number of cards in the best packing that was found. No share is above `card_mib`."""
    cards = _best_fit(shares, card_mib)
    if cards > lower_bound(shares, card_mib) and len(set(shares)) <= MOST_SIZES:
        return min(cards, _fullest_first(shares, card_mib))
    return cards


def lower_bound(shares: Collection[int], card_mib: int) -> int:
    """Return a number of cards that no packing gets below."""
    # Only so many shares of at least a size fit on one card.
    by_count = (
        math.ceil(rank / (card_mib // share)) for rank, share in enumerate(sorted(shares, reverse=True), 1)
    )
    return max(math.ceil(sum(shares) / card_mib), max(by_count, default=0))


def _best_fit(shares: Collection[int], card_mib: int) -> int:
    """Put each share, the largest first, on the fullest card that has room for it."""
    free: list[int] = []
    for share in sorted(shares, reverse=True):
        place = bisect_left(free, share)
        insort(free, (free.pop(place) if place < len(free) else card_mib) - share)
    return len(free)


def _fullest_first(shares: Collection[int], card_mib: int) -> int:
    """Fill a card as full as it can be around the largest share, and repeat that filling while the shares last."""
    left, cards = Counter(shares), 0
    while left:
        filling = Counter([max(left)])
        filling += _fullest_subset(left - filling, card_mib - max(left))
        times = min(left[size] // number for size, number in filling.items())
        left -= Counter({size: number * times for size, number in filling.items()})
        cards += times
    return cards


def _fullest_subset(shares: Counter[int], room: int) -> Counter[int]:
    """Return the shares whose sum is the highest that fits. Bit n of a `sums` says that some shares add up to n."""
    sizes = [size for size in sorted(shares, reverse=True) for _ in range(min(shares[size], room // size))]
    within, sums = (2 << room) - 1, [1]
    for size in sizes:
        sums.append((sums[-1] | sums[-1] << size) & within)
    total, chosen = sums[-1].bit_length() - 1, Counter[int]()
    for size, before in zip(reversed(sizes), reversed(sums[:-1]), strict=True):
        if not before >> total & 1:
            chosen[size] += 1
            total -= size
    return chosen
