"""Declares preflight rules. Each is one decorated function, whose name is its id and whose docstring its claim."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

from aliquot.cluster import nodes
from aliquot.cluster.facts import Facts
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan.model import ROLES, Action, Plan
from aliquot.deploy.preflight.declared import SettingsJudge, StackSettings, judge_offline
from aliquot.deploy.preflight.renderings import ChartRenderer
from aliquot.helm.chart_cache import ChartCache
from aliquot.helm.program import Helm
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import ENFORCERS, GPU_OPERATOR, GPU_POOLS, KAI_SCHEDULER, Component, PoolKind, Spec
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some

NODE_ROLES = (GPU_OPERATOR, GPU_POOLS, *ENFORCERS)
"""The roles that run something on the GPU nodes."""
SHARING_ROLES = (*NODE_ROLES, KAI_SCHEDULER)
"""The roles whose component takes part in giving a pod its fraction."""


@dataclass(frozen=True)
class PreflightContext:
    """All that a rule may look at."""

    plan: Plan
    facts: Facts
    lock: Lock
    check_mode: bool
    chart_cache: ChartCache | None = None

    @property
    def spec(self) -> Spec:
        return self.plan.spec

    @property
    def own_components(self) -> list[Component]:
        """Return the upstream components that the mode needs and that this run's roles look after."""
        return [component for component in self.spec.stack if component.name in self.plan.roles]

    @property
    def own_spec(self) -> Spec:
        """Return the Spec as if someone else managed the components of the roles that do not run."""
        components = {
            name: component if name in self.plan.roles else replace(component, managed=False)
            for name, component in self.spec.components.items()
        }
        return replace(self.spec, components=components)

    @property
    def blocker_in_real_run(self) -> Level:
        """Return the level of a finding that stops a real run, but that check mode only shows."""
        return Level.WARNING if self.check_mode else Level.BLOCKER

    @property
    def operator_settings(self) -> Tree:
        """Return the GPU Operator's settings after the run, from its values or its ClusterPolicy, which are alike."""
        step = self.plan.step(GPU_OPERATOR)
        return dig(self.facts.cluster_policy, "spec", {}) if step.action is Action.VERIFY else step.values

    @property
    def settings(self) -> StackSettings:
        """Return the settings of the stack after the run."""
        kai = self.plan.step(KAI_SCHEDULER).values
        return StackSettings(self.spec, self.plan.wiring, self.operator_settings, kai)

    @cached_property
    def helm(self) -> Helm:
        """Return Helm, or raise InputError if it is not installed."""
        return Helm(self.spec, self.chart_cache)

    @cached_property
    def renderings(self) -> ChartRenderer:
        return ChartRenderer(self.helm, self.facts.kubernetes)

    @cached_property
    def pools(self) -> list[nodes.PoolNodes]:
        return nodes.by_pool(self.spec.pools, self.facts.nodes)

    def on_nodes(
        self,
        fault: Callable[[Tree], str | None],
        next_step: str,
        *,
        only: PoolKind | None = None,
        level: Level = Level.BLOCKER,
    ) -> Iterator[Finding]:
        """Yield one finding for each pool and each distinct fault of its live nodes."""
        for members in self.pools:
            if only in (None, members.pool.kind):
                by_fault = defaultdict(list)
                for node in members.live:
                    if message := fault(node):
                        by_fault[message].append(objects.name(node))
                for message, names in by_fault.items():
                    yield Finding(f"{some(names)}: {message}", next_step, level, members.pool.name)


@dataclass(frozen=True)
class PreflightRule:
    id: str
    claim: str
    on_cluster: Callable[[PreflightContext], Iterable[Finding]]
    offline: Callable[[Spec], Iterable[Finding]] | None
    """All of the rule, or the part of it, that needs only the inventory. `aliquot validate` runs it."""
    waivable: bool
    pulls_charts: bool
    roles: Collection[str] = ROLES
    """The rule runs only if the plan is for one of these roles."""
    reads_cluster: bool = True


def rule(
    *,
    waivable: bool = True,
    pulls_charts: bool = False,
    roles: Collection[str] = ROLES,
    offline: Callable[[Spec], Iterable[Finding]] | None = None,
) -> Callable[[Callable[[PreflightContext], Iterable[Finding]]], PreflightRule]:
    """Declare a rule that may read the cluster. `offline` yields those of its findings that the Spec alone shows."""
    return lambda judge: PreflightRule(
        _id_of(judge), str(judge.__doc__), judge, offline, waivable, pulls_charts, roles
    )


def offline_rule(judge: Callable[[Spec], Iterable[Finding]]) -> PreflightRule:
    """Declare a rule that reads only the Spec. In it, the components of roles that do not run are not `managed`."""
    return PreflightRule(
        _id_of(judge),
        str(judge.__doc__),
        lambda context: judge(context.own_spec),
        judge,
        waivable=True,
        pulls_charts=False,
        reads_cluster=False,
    )


def from_inventory(judge: SettingsJudge) -> Callable[[Spec], Iterable[Finding]]:
    """Return the offline part of a rule that judges the stack's settings."""
    return partial(judge_offline, judge)


def _id_of(judge: Callable[..., object]) -> str:
    return judge.__name__.replace("_", "-")
