"""Parses and formats Kubernetes quantities, and adds up a pod's requests."""

import math
import re
from collections import defaultdict
from fractions import Fraction
from functools import lru_cache

from aliquot_lab.kube.objects import Json, dig

MIB = 2**20
GPU = "nvidia.com/gpu"
_BINARY = {f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", start=1)}
_DECIMAL = {
    suffix: Fraction(1000) ** power
    for power, suffix in enumerate(("n", "u", "m", "", "k", "M", "G", "T", "P", "E"), start=-3)
}
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:([eE][+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE])?)", re.ASCII)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_SPAN = r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h)"


@lru_cache(maxsize=1024)
def parse(text: str) -> Fraction:
    """Return the number that a quantity stands for, or raise ValueError."""
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a quantity")
    return Fraction(match[1] + (match[2] or "")) * (_BINARY | _DECIMAL)[match[3] or ""]


def to_mib(text: str) -> int:
    return math.ceil(parse(text) / MIB)


def from_mib(mib: int) -> str:
    """Return an amount of MiB as a canonical quantity: 20480 gives ``20Gi``."""
    return f"{mib // 1024}Gi" if mib % 1024 == 0 else f"{mib}Mi"


def canonical(amount: Fraction, *, binary: bool = False) -> str:
    """Return a number as a canonical quantity: a half gives ``500m``."""
    if binary and amount and amount % MIB == 0:
        return from_mib(amount // MIB)
    for suffix in ("", "m", "u"):
        if (scaled := amount / _DECIMAL[suffix]).denominator == 1:
            return f"{scaled}{suffix}"
    return f"{math.ceil(amount / _DECIMAL['n'])}n"


def seconds(duration: str) -> float | None:
    """Return the seconds in a Go duration such as ``1h30m``, or None if the text is not one."""
    if not re.fullmatch(f"(?:{_SPAN})+", duration):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, duration))


def requests(pod: Json) -> dict[str, Fraction]:
    """Return a pod's requests: the sum over its containers, or its largest init container if that is more."""
    total: dict[str, Fraction] = defaultdict(Fraction)
    for container in pod["spec"]["containers"]:
        for resource, amount in dig(container, "resources", "requests", default={}).items():
            total[resource] += parse(amount)
    for container in pod["spec"].get("initContainers", []):
        for resource, amount in dig(container, "resources", "requests", default={}).items():
            total[resource] = max(total[resource], parse(amount))
    return total
