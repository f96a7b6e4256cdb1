"""This package says why a node does not cap: which link of the enforcer's chain is broken, and how to mend it.

`first_broken_link` is pure. The suite gathers its evidence, while the probe that failed is still running.
"""

from aliquot.cluster.causes.catalogue import ChainLink, KnownCause
from aliquot.cluster.causes.chain import first_broken_link
from aliquot.cluster.causes.evidence import ChainEvidence, ProbeView, Symptom
from aliquot.cluster.causes.node_cause import NodeCause, Places, stored_cause

__all__ = [
    "ChainEvidence",
    "ChainLink",
    "KnownCause",
    "NodeCause",
    "Places",
    "ProbeView",
    "Symptom",
    "first_broken_link",
    "stored_cause",
]
