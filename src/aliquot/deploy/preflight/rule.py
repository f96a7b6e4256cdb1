"""What a preflight rule is. Each is one decorated function; its name is its id and its docstring its claim."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from aliquot.cluster import nodes
from aliquot.cluster.facts import Facts
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan.model import Plan
from aliquot.deploy.preflight.renderings import ChartRenderer
from aliquot.helm.chart_cache import ChartCache
from aliquot.helm.program import Helm
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import GPU_OPERATOR, PoolKind, Spec
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some


@dataclass(frozen=True)
class PreflightContext:
    """All that a rule may look at."""

    plan: Plan
    facts: Facts
    lock: Lock
    check_mode: bool
    shelf: ChartCache | None = None

    @property
    def spec(self) -> Spec:
        return self.plan.spec

    @property
    def blocker_in_real_run(self) -> Level:
        """Return the level of a finding that stops a real run, but that check mode only shows."""
        return Level.WARNING if self.check_mode else Level.BLOCKER

    @property
    def operator_settings(self) -> Tree:
        """The GPU Operator's settings once the plan is applied. Values and ClusterPolicy have the same keys."""
        step = self.plan.steps[GPU_OPERATOR]
        return step.values if step.component.managed else dig(self.facts.cluster_policy, "spec", {})

    @cached_property
    def helm(self) -> Helm:
        """InputError if there is none."""
        return Helm(self.spec, self.shelf)

    @cached_property
    def renderings(self) -> ChartRenderer:
        return ChartRenderer(self.helm, self.facts.kubernetes)

    @cached_property
    def pools(self) -> list[nodes.PoolNodes]:
        return nodes.by_pool(self.spec.pools, self.facts.nodes)

    def on_nodes(
        self,
        fault: Callable[[Tree], str | None],
        fix: str,
        *,
        only: PoolKind | None = None,
        level: Level = Level.BLOCKER,
    ) -> Iterator[Finding]:
        """One finding for each pool and each distinct fault of its live nodes."""
        for members in self.pools:
            if only in (None, members.pool.kind):
                by_fault = defaultdict(list)
                for node in members.live:
                    if message := fault(node):
                        by_fault[message].append(objects.name(node))
                for message, names in by_fault.items():
                    yield Finding(f"{some(names)}: {message}", fix, level, members.pool.name)


@dataclass(frozen=True)
class PreflightRule:
    id: str
    claim: str
    on_cluster: Callable[[PreflightContext], Iterable[Finding]]
    offline: Callable[[Spec], Iterable[Finding]] | None
    """Set for a rule that needs only the inventory, which `aliquot validate` then runs too."""
    waivable: bool
    pulls_charts: bool


def rule(
    *, waivable: bool = True, pulls_charts: bool = False
) -> Callable[[Callable[[PreflightContext], Iterable[Finding]]], PreflightRule]:
    return lambda judge: PreflightRule(_id_of(judge), str(judge.__doc__), judge, None, waivable, pulls_charts)


def offline_rule(judge: Callable[[Spec], Iterable[Finding]]) -> PreflightRule:
    return PreflightRule(_id_of(judge), str(judge.__doc__), lambda case: judge(case.spec), judge, True, False)


def _id_of(judge: Callable[..., object]) -> str:
    return judge.__name__.replace("_", "-")
