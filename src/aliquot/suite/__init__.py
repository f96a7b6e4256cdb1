"""The library behind the conformance suite. The checks themselves are in ``conformance/``.

A simple check needs only the names below. It takes the expected state from the inventory and everything else
from the cluster, so it works on a stack that someone else installed.
"""

from aliquot.model.severity import Severity
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.cluster.shells import Shell
from aliquot.suite.declaration import CheckScope, Feature, GpuNeed, OptIn, Profile, check
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.guarantees import NOT_SHARING, SHARING
from aliquot.suite.outcomes import CheckResult, Failed, KnownLimit, NotApplicable, Untested
from aliquot.suite.pods.probe_specs import HALF_GPU, NO_GPU, WHOLE_GPU, ProbeSpec

__all__ = [
    "HALF_GPU",
    "NOT_SHARING",
    "NO_GPU",
    "SHARING",
    "WHOLE_GPU",
    "CheckResult",
    "CheckScope",
    "ClusterUnderTest",
    "Failed",
    "Feature",
    "GpuNeed",
    "KnownLimit",
    "NodeUnderTest",
    "NotApplicable",
    "OptIn",
    "ProbeSpec",
    "Profile",
    "Severity",
    "Shell",
    "Untested",
    "check",
]
