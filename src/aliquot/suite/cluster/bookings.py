"""These functions give checks a fraction's size and its own container's fault. `cluster.caps` judges a whole pod."""

from collections.abc import Callable

from aliquot.cluster.caps import limits
from aliquot.cluster.caps.limits import ROUNDING, container_of, hami_mib, keyed_mib
from aliquot.cluster.caps.variables import config_map_names
from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.upstream.pod_keys import CDI_KIND, HAMI_LIMIT
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

__all__ = [
    "CDI_KIND",
    "ROUNDING",
    "ReadConfigMap",
    "booked_mib",
    "container_of",
    "hami_fault",
    "hami_mib",
    "hami_variable",
    "keyed_mib",
    "nv_fractions_fault",
    "size_fault",
]

ReadConfigMap = Callable[[str], Tree | None]


def booked_mib(pod: Tree, card_mib: int) -> int | None:
    """Return the MiB that the pod's fraction takes of each of its GPUs, or None if it has no valid size."""
    return read_gpu_request(pod).booked_mib(card_mib)


def size_fault(cap_mib: int, pod: Tree, card_mib: int | None) -> str | None:
    """Describe how a cap differs from the pod's request, or return None if only by rounding."""
    fault = limits.wrong_size(cap_mib, pod, card_mib)
    return fault.text if fault else None


def hami_variable(pod: Tree) -> Tree:
    """Return the entry of `env` that sets HAMi's limit in the fraction's container, or an empty mapping."""
    variables = reversed(dig(container_of(pod), "env", []))
    return next((each for each in variables if each["name"] == HAMI_LIMIT), {})


def hami_fault(pod: Tree, card_mib: int | None, read_config_map: ReadConfigMap) -> str | None:
    """Describe why HamiCore does not cap the fraction's container at its request, or return None if it does."""
    if (container := container_of(pod)) is None:
        return limits.NO_SUCH_CONTAINER.text
    read = {(objects.namespace(pod), name): read_config_map(name) for name in config_map_names(container)}
    reading = limits.read_hami_core(pod, container, card_mib, is_bound=True, config_maps=read)
    return next((fault.text for fault in reading.faults), None)


def nv_fractions_fault(pod: Tree, card_mib: int | None) -> str | None:
    """Describe why NvFractions does not cap the fraction's container at its request, or return None if it does."""
    if (container := container_of(pod)) is None:
        return limits.NO_SUCH_CONTAINER.text
    reading = limits.read_nv_fractions(pod, container, card_mib, is_bound=True)
    return next((fault.text for fault in reading.faults), None)
