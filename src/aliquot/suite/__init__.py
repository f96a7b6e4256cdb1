"""The harness of the conformance suite. The checks themselves are in ``conformance/``.

A check needs only the names below. It takes the expected state from the inventory and everything else
from the cluster, so it works on a stack that someone else installed.
"""

from aliquot.suite.asks import HALF_GPU, NO_GPU, WHOLE_GPU, Ask
from aliquot.suite.bench import Bench
from aliquot.suite.declaration import Feature, OptIn, Profile, Reach, check
from aliquot.suite.outcomes import Failed, Finding, KnownLimit, NotApplicable, Untested
from aliquot.suite.promises import NOT_SHARING, SHARING
from aliquot.suite.shells import Shell
from aliquot.suite.subject import Subject

__all__ = [
    "HALF_GPU",
    "NOT_SHARING",
    "NO_GPU",
    "SHARING",
    "WHOLE_GPU",
    "Ask",
    "Bench",
    "Failed",
    "Feature",
    "Finding",
    "KnownLimit",
    "NotApplicable",
    "OptIn",
    "Profile",
    "Reach",
    "Shell",
    "Subject",
    "Untested",
    "check",
]
