"""The harness of the conformance suite. The checks themselves are in ``conformance/``.

A check needs only the names below. It takes the expected state from the inventory and everything else
from the cluster, so it works on a stack that someone else installed.
"""

from aliquot.suite.bench import Bench
from aliquot.suite.declaration import check
from aliquot.suite.outcomes import Finding, KnownLimit, NotApplicable, Untested
from aliquot.suite.promises import NOT_SHARING, SHARING

__all__ = ["NOT_SHARING", "SHARING", "Bench", "Finding", "KnownLimit", "NotApplicable", "Untested", "check"]
