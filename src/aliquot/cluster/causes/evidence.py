"""Defines what can be seen of a node's chain without a right to anything on the node itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from aliquot.cluster import nodes, pods
from aliquot.cluster.caps import CapJudgement
from aliquot.cluster.causes.catalogue import KnownCause
from aliquot.cluster.webhooks import PodWebhook
from aliquot.model.modes import Mode
from aliquot.util import objects
from aliquot.util.trees import Tree

_WHOLE_CARD = 0.9
"""CUDA offers a few percent less than a card's label."""


class Symptom(Enum):
    """What a check saw go wrong."""

    NO_GPU = auto()
    ESCAPE = auto()
    """The container got more memory than its limit."""
    OTHER = auto()


@dataclass(frozen=True)
class ProbeView:
    """One of the suite's fractions, as the API and CUDA show it."""

    pod: Tree
    judgement: CapJudgement
    total_mib: int | None = None
    """The total that CUDA reports to it, if it has opened a GPU."""
    inside: Tree = field(default_factory=dict)
    """The probe's answer to the step `inspect`."""

    def __str__(self) -> str:
        return f"pod {objects.name(self.pod)}"


@dataclass(frozen=True)
class ChainEvidence:
    """All that is known of one node's chain."""

    mode: Mode
    node: Tree
    pods: Sequence[Tree]
    """The pods on the node, which include its daemons."""
    probe: ProbeView | None = None
    """The fraction that showed the symptom. Without one, only the links that the API or the host shows are judged."""
    symptom: Symptom = Symptom.OTHER
    trial: KnownCause | None = None
    """The cause that the failed check singles out, if the limit has reached the node's containers."""
    neighbours: Sequence[ProbeView] = ()
    tolerance_mib: int = 0
    host: Mapping[str, str] = field(default_factory=dict)
    """What the checks `node.*` have read on the host, if the inventory has it."""
    webhook: PodWebhook | None = None
    """The isolator's webhook, if it is registered. It and the next two are read only for a pod that it missed."""
    webhook_replicas: int | None = None
    """How many are ready, or None if the Deployment was not found."""
    namespace: Tree | None = None
    """The probe's namespace. If this is None, the webhook could not be read either."""

    @property
    def name(self) -> str:
        return objects.name(self.node)

    def daemon(self, suffix: str) -> Tree | None:
        """Return the node's pod of the DaemonSet whose name ends with the suffix."""
        owned = ((pod, pods.controller(pod) or {}) for pod in self.pods if not objects.is_deleting(pod))
        return next(
            (
                pod
                for pod, owner in owned
                if owner.get("kind") == "DaemonSet" and owner["name"].endswith(suffix)
            ),
            None,
        )

    def are_alike(self, one_mib: int | None, other_mib: int | None) -> bool:
        """Return whether two sizes are known, and differ by no more than the enforcer's rounding."""
        return bool(one_mib and other_mib and abs(one_mib - other_mib) <= self.tolerance_mib)

    def is_told_its_limit(self, view: ProbeView) -> bool:
        return self.are_alike(view.total_mib, view.judgement.limit_mib)

    def is_told_whole_card(self, view: ProbeView) -> bool:
        is_large = (view.total_mib or 0) >= _WHOLE_CARD * (nodes.card_mib(self.node) or math.inf)
        return is_large and not self.is_told_its_limit(view)
