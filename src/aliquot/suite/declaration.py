"""Declares a check: what it claims, where it runs, and what it needs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

import pytest

from aliquot.model.modes import Mode
from aliquot.model.severity import Severity
from aliquot.model.spec import KAI_SCHEDULER, Pool, PoolKind, PoolPolicy, Spec
from aliquot.suite.guarantees import EVERY_MODE
from aliquot.suite.node_eligibility import FOR_FRACTIONS, FOR_WHOLE_GPUS
from aliquot.upstream.thresholds import KAI_CONTAINER_KEYS, KAI_LIMIT_SHORTHANDS
from aliquot.util import versions

AREAS = ("stack", "admission", "audit", "node", "scheduling", "pools", "memory", "isolation", "coverage")
"""The areas run in this order: checks that only read come first, and coverage judges what the others proved."""
_CRITICAL_AREAS = ("audit", "memory", "isolation", "coverage")

_Body = TypeVar("_Body", bound=Callable[..., None])


class Profile(StrEnum):
    """A set of checks to run. Each profile includes the ones before it."""

    READ_ONLY = "read-only"
    SMOKE = "smoke"
    FULL = "full"

    def includes(self, other: "Profile") -> bool:
        return list(Profile).index(other) <= list(Profile).index(self)


class CheckScope(StrEnum):
    """Where a check runs. A cluster-wide check takes the fixture `cluster`, and any other takes `node`."""

    CLUSTER = "the cluster"
    ONE_NODE = "one node"
    EACH_MODEL = "one node of each pool and model"
    EVERY_NODE = "every node with room"


class GpuNeed(StrEnum):
    """The least that a node must have free for a check to run on it."""

    IDLE_CARD = "an idle card"
    SMALL_FRACTIONS = "room beside tenants"
    NOTHING = "no GPU"


class OptIn(StrEnum):
    """Something that the suite does only when `--opt-in` names it."""

    PENDING = "pending"
    RECLAIM = "reclaim"
    EXEC = "exec"
    SCALE_UP = "scale-up"
    KERNEL_FAULT = "kernel-fault"
    """The Xid that a fault logs can get a node rebooted. A rehearsal cluster, or the check's exact id, also opts in."""


class Feature(StrEnum):
    """Something that the inventory may declare, beyond the mode."""

    CONTAINER_KEYS = f"per-container annotations (KAI {KAI_CONTAINER_KEYS})"
    SHORT_LIMITS = f"limits beside gpu-fraction and gpu-memory (KAI {KAI_LIMIT_SHORTHANDS})"
    SM_SHARING = "the compute mode sm-sharing"
    EXCLUSIVE_POOL = "an exclusive pool"
    TIME_SLICED_POOL = "a time-sliced pool"
    POOL_SELECTOR = "a pool with a selector"
    POOL_TAINT = "a pool with a taint"
    POOL_POLICY = "the pool policy"

    def is_declared(self, spec: Spec) -> bool:
        if self in _OF_A_POOL:
            return any(map(_OF_A_POOL[self], spec.pools))
        if self is Feature.POOL_POLICY:
            return spec.pool_policy is not PoolPolicy.OFF
        if self is Feature.SM_SHARING:
            return spec.mode is Mode.NV_FRACTIONS and spec.sm_sharing
        floor = KAI_LIMIT_SHORTHANDS if self is Feature.SHORT_LIMITS else KAI_CONTAINER_KEYS
        return not versions.below(spec.components[KAI_SCHEDULER].version, floor)


_OF_A_POOL: dict[Feature, Callable[[Pool], object]] = {
    Feature.EXCLUSIVE_POOL: lambda pool: pool.kind is PoolKind.EXCLUSIVE,
    Feature.TIME_SLICED_POOL: lambda pool: pool.kind is PoolKind.TIME_SLICED,
    Feature.POOL_SELECTOR: lambda pool: pool.selector,
    Feature.POOL_TAINT: lambda pool: any(taint["effect"] != "PreferNoSchedule" for taint in pool.taints),
}


@dataclass(frozen=True)
class Check:
    """The declaration of one conformance check."""

    id: str
    """The id has the form `area.name`. Reports and scripts depend on it, so it never changes."""
    claim: str
    modes: frozenset[Mode] = EVERY_MODE
    profile: Profile = Profile.FULL
    """The narrowest profile that has it."""
    scope: CheckScope = CheckScope.EACH_MODEL
    needs: Feature | None = None
    opt_in: OptIn | None = None
    whole_gpus: bool = False
    """It requests no fraction, so it also runs in exclusive pools."""
    pool_kind: PoolKind | None = None
    """It runs in pools of this kind alone."""
    proves_enforcement: bool = False
    only_measures: bool = False
    """It reports a figure, and has no way to fail."""
    severity: Severity = Severity.CRITICAL
    """How bad a failure is. If a declaration gives none, `check` chooses one by the area."""
    gpu_need: GpuNeed = GpuNeed.IDLE_CARD
    """It is ignored for a cluster-wide check."""
    best_effort: bool = False
    """Where it cannot be carried out it is not applicable, so it never makes a run incomplete or violated."""

    @property
    def area(self) -> str:
        return self.id.partition(".")[0]

    @property
    def run_order(self) -> tuple[int, bool]:
        """Return the check's sort key. Scaling up is first in its area, so that later checks find the new node."""
        return AREAS.index(self.area), self.opt_in is not OptIn.SCALE_UP

    @property
    def pool_kinds(self) -> tuple[PoolKind, ...]:
        """Return the kinds of pool on whose nodes the check runs."""
        if self.pool_kind:
            return (self.pool_kind,)
        return FOR_WHOLE_GPUS if self.whole_gpus else FOR_FRACTIONS

    def why_not_applicable(
        self, spec: Spec, opted_in: frozenset[OptIn], named: Collection[str] = ()
    ) -> str | None:
        """Return why the check does not apply to this cluster, or None if it does. `named` is `--check`."""
        if spec.mode not in self.modes:
            return f"the mode is {spec.mode}"
        if self.needs and not self.needs.is_declared(spec):
            return f"the declared stack does not have {self.needs}"
        if self.opt_in is None or self.opt_in in opted_in:
            return None
        if self.opt_in is not OptIn.KERNEL_FAULT:
            return f"it runs only with --opt-in {self.opt_in}"
        if spec.rehearsal or self.id in named:
            return None
        return (
            "it faults a kernel, which can get the node rebooted, so it runs only on a rehearsal cluster, "
            f"with --check {self.id}, or with --opt-in {self.opt_in}"
        )


def check(id: str, claim: str, **terms: Any) -> Callable[[_Body], _Body]:
    """Declare a test function to be a conformance check. `terms` are the other fields of Check."""
    is_critical = terms.get("proves_enforcement") or id.partition(".")[0] in _CRITICAL_AREAS
    severity = Severity.CRITICAL if is_critical else Severity.WARNING
    terms.setdefault("severity", Severity.INFO if terms.get("only_measures") else severity)

    def declare(body: _Body) -> _Body:
        vars(body)["declaration"] = Check(id, claim, **terms)
        return body

    return declare


def declared(item: pytest.Item) -> Check | None:
    """Return the Check that a pytest item declares, if it is one."""
    return getattr(item.function, "declaration", None) if isinstance(item, pytest.Function) else None
