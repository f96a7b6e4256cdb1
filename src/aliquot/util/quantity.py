"""Parses Kubernetes quantities exactly. The `kubernetes` package is slow to import, and accepts `nan` and `1_0`."""

import re
from fractions import Fraction
from functools import lru_cache

MIB = 2**20

_SUFFIXES: dict[str, Fraction] = {
    "": Fraction(1),
    **{suffix: Fraction(1, 1000**power) for power, suffix in enumerate("mun", start=1)},
    **{suffix: Fraction(1000**power) for power, suffix in enumerate("kMGTPE", start=1)},
    **{f"{suffix}i": Fraction(1024**power) for power, suffix in enumerate("KMGTPE", start=1)},
}
_LARGEST = Fraction(10**100)
"""A larger quantity counts as this, so that its sums and products still fit a float."""
_QUANTITY = re.compile(r"([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:([eE][+-]?[0-9]{1,3})|([A-Za-z]{0,2}))")


@lru_cache(maxsize=4096, typed=True)  # a large cluster's pods have few different quantities
def parse(quantity: str | float) -> Fraction:
    """Return the value of a quantity in its base unit: `500m` is 1/2, `1Ki` is 1024."""
    match = _QUANTITY.fullmatch(str(quantity))
    if not match or (match[3] or "") not in _SUFFIXES:
        raise ValueError(f"{quantity!r} is not a Kubernetes quantity such as 2, 500m or 16Gi")
    value = Fraction(match[1] + (match[2] or "")) * _SUFFIXES[match[3] or ""]
    return max(-_LARGEST, min(value, _LARGEST))


def mib(quantity: str | float) -> int:
    """Return a quantity of bytes in whole MiB, rounded up as the enforcers round it."""
    return -(-parse(quantity) // MIB)
