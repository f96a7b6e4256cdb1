"""This rule checks that each chart can be pulled, and takes our values and the user's."""

from collections.abc import Iterator
from dataclasses import replace

from aliquot.deploy.preflight.renderings import RenderedChart
from aliquot.deploy.preflight.rule import PreflightContext, rule
from aliquot.errors import InputError
from aliquot.helm.chart_keys import ChartKeys
from aliquot.helm.program import ChangedChartError, Helm
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import Component
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.chart_values import DEAD_KEYS
from aliquot.util.trees import leaves


@rule(pulls_charts=True)
def charts(context: PreflightContext) -> Iterator[Finding]:
    """Each chart can be pulled, has its locked digest, renders with the values, and reads each of the user's."""
    steps = [step for step in context.plan.steps.values() if step.runs_helm]
    steps += [
        replace(step, component=replace(step.component, version=stop, values={}))
        for step in steps
        for stop in step.stops
    ]
    try:
        renderings = context.renderings
    except InputError:
        return  # The rule helm-version reports this.
    for step, rendering in zip(steps, renderings.of(steps), strict=True):
        if rendering.keys:
            yield from _unread_values(rendering.keys, step.component)
        if rendering.failure:
            yield _failure(rendering, step.component, renderings.helm)


def _failure(rendering: RenderedChart, component: Component, helm: Helm) -> Finding:
    name, error = f"{TITLES[component.name]} {component.version}", rendering.failure
    if isinstance(error, ChangedChartError):
        return Finding(str(error), "Find out why. To accept it, lock again with `aliquot pins lock`.")
    if rendering.is_pulled:
        return Finding(f"the chart of {name} does not render: {error}", "Correct the values.")
    next_step = (
        "Check the version, the network and `helm registry login`, or set aliquot_registry to a mirror."
    )
    return Finding(f"cannot pull {name} from {helm.address(component)}: {error}", next_step)


def _unread_values(keys: ChartKeys, component: Component) -> Iterator[Finding]:
    dead = tuple(DEAD_KEYS.get(component.name, ()))
    for path in dict.fromkeys(
        filter(None, (keys.first_unknown(path) for path, _ in leaves(component.values)))
    ):
        key = ".".join(path)
        if not any(known.startswith(key) for known in dead):
            yield Finding(
                f"{component.source_of(key)}: the chart {component.version} does not read {key}",
                keys.suggest(path).strip(),
                Level.WARNING,
            )
