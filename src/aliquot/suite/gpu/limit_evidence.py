"""What a try at a limit leaves for the report, from which the page draws a card."""

from aliquot.suite.pods.probe_specs import container_key
from aliquot.suite.pods.probes import ProbePod
from aliquot.upstream.pod_keys import FRACTION_ANNOTATION, LIMIT_SUFFIX, MEMORY_ANNOTATION, REQUEST_SUFFIX
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree


def share_of(pod: ProbePod, card_mib: int) -> Tree:
    """A fraction's request and limit, as its annotations ask for them."""
    asked = objects.annotations(pod.pod)
    request, limit = (asked.get(container_key(suffix)) for suffix in (REQUEST_SUFFIX, LIMIT_SUFFIX))
    if FRACTION_ANNOTATION in asked:
        request_mib = int(card_mib * float(asked[FRACTION_ANNOTATION]))
    elif MEMORY_ANNOTATION in asked:
        request_mib = int(asked[MEMORY_ANNOTATION])
    else:
        request_mib = quantity.mib(request or limit or 0)
    return {
        "pod": pod.name,
        "request_mib": request_mib,
        "limit_mib": quantity.mib(limit) if limit else request_mib,
    }
