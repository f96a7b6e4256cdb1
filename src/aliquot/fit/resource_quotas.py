"""This module holds all of a workload's pods to the namespace's ResourceQuotas. A dry run tries only one pod."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction

from aliquot.cluster.gpu_requests import effective_requests
from aliquot.model.finding import Finding, Level
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig
from aliquot.why.rules.workloads import resource_quota

Amounts = dict[str, Fraction]


def usage(members: Iterable[tuple[Tree, int]]) -> Amounts:
    """Return what so many of each pod count against a ResourceQuota, under each key that one can use."""
    total: Amounts = defaultdict(Fraction)
    for pod, number in members:
        requests = effective_requests(pod)
        limits_only = {
            key: [
                each | {"resources": {"limits": dig(each, "resources.limits")}}
                for each in pod["spec"].get(key, [])
            ]
            for key in ("containers", "initContainers")
        }
        amounts = {"pods": Fraction(1), "count/pods": Fraction(1), **requests}
        amounts |= {f"requests.{name}": each for name, each in requests.items()}
        amounts |= {
            f"limits.{name}": each for name, each in effective_requests({"spec": limits_only}).items()
        }
        for key, each in amounts.items():
            total[key] += each * number
    return total


def has_scope(quota: Tree) -> bool:
    """Return whether the quota counts only some pods. Such a one is left to the dry run."""
    return bool(dig(quota, "spec.scopes") or dig(quota, "spec.scopeSelector"))


@dataclass
class QuotaLedger:
    """What the manifest's earlier workloads add to the use of each namespace."""

    added: dict[str, Amounts] = field(default_factory=lambda: defaultdict(lambda: defaultdict(Fraction)))

    def charge(
        self, namespace: str, quotas: list[Tree], wanted: Amounts, least: Amounts, freed: Amounts
    ) -> Finding | None:
        """Add a workload's use. Return a NOTE if it must wait for room, and a BLOCKER if `least` can never have any."""
        added, lines, is_hopeless = self.added[namespace], [], False
        for quota in (each for each in quotas if not has_scope(each)):
            for key, written in dig(quota, "status.hard", {}).items():
                hard, used = (
                    quantity.parse(written),
                    quantity.parse(dig(quota, "status.used", {}).get(key, "0")),
                )
                used = max(used + added[key] - freed.get(key, 0), Fraction(0))
                if wanted.get(key) and used + wanted[key] > hard:
                    is_hopeless |= least.get(key, 0) > hard
                    figures = f"{written} allowed, {_shown(used)} in use, {_shown(wanted[key])} asked for"
                    lines.append(f"ResourceQuota {objects.name(quota)}, {key}: {figures}")
        for key, each in wanted.items():
            added[key] += each - freed.get(key, 0)
        if not lines:
            return None
        return Finding(
            "A ResourceQuota of the namespace has no room for all its pods. That quota is separate from KAI's queues.",
            "Raise the ResourceQuota, or ask for less.",
            Level.BLOCKER if is_hopeless else Level.NOTE,
            details=tuple(lines),
            id=resource_quota.id,
        )


def _shown(amount: Fraction) -> str:
    return f"{float(amount / quantity.MIB):g}Mi" if amount >= quantity.MIB else f"{float(amount):g}"
