"""What a try at a limit leaves for the report, from which the page draws a card."""

from aliquot import objects, quantity
from aliquot.suite.asks import container_key
from aliquot.suite.probes import ProbePod
from aliquot.trees import Tree


def share_of(pod: ProbePod, card_mib: int) -> Tree:
    """A fraction's request and limit, as its annotations ask for them."""
    asked = objects.annotations(pod.pod)
    request, limit = (asked.get(container_key(f"gpu-memory.{bound}")) for bound in ("request", "limit"))
    if "gpu-fraction" in asked:
        request_mib = int(card_mib * float(asked["gpu-fraction"]))
    elif "gpu-memory" in asked:
        request_mib = int(asked["gpu-memory"])
    else:
        request_mib = quantity.mib(request or limit or 0)
    return {
        "pod": pod.name,
        "request_mib": request_mib,
        "limit_mib": quantity.mib(limit) if limit else request_mib,
    }
