"""Pulls and renders each of the plan's charts once, for all the rules that look at it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from aliquot.deploy.plan.model import Step
from aliquot.helm.chart_keys import ChartKeys
from aliquot.helm.program import ChangedChartError, Helm, HelmError


@dataclass
class RenderedChart:
    is_pulled: bool = False
    keys: ChartKeys | None = None
    """The keys that the chart reads. They are found only if the user gives values."""
    manifests: str = ""
    failure: HelmError | ChangedChartError | None = None


class ChartRenderer:
    def __init__(self, helm: Helm, kubernetes: str) -> None:
        self.helm, self._kubernetes = helm, kubernetes
        self._made: dict[tuple[str, str | None], RenderedChart] = {}

    def of(self, steps: Sequence[Step]) -> list[RenderedChart]:
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(self._once, steps))

    def _once(self, step: Step) -> RenderedChart:
        component = step.component
        if (key := (component.name, component.version)) not in self._made:
            made = self._made[key] = RenderedChart()
            try:
                with self.helm.chart(component) as chart:
                    made.is_pulled, made.keys = True, ChartKeys(chart) if component.values else None
                    made.manifests = self.helm.render(component, chart, step.values, self._kubernetes)
            except (HelmError, ChangedChartError) as error:
                made.failure = error
        return self._made[key]
