"""This rule checks that each chart can be pulled, and takes our values and the user's."""

from collections.abc import Iterator
from dataclasses import replace

from aliquot.deploy.preflight.renderings import RenderedChart
from aliquot.deploy.preflight.rule import PreflightContext, rule
from aliquot.deploy.preflight.unread_values import listed_keys, unread_values
from aliquot.errors import InputError
from aliquot.helm.program import ChangedChartError, Helm
from aliquot.model.finding import Finding
from aliquot.model.spec import Component, Spec
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.chart_keys import key_list


def _by_the_listed_keys(spec: Spec) -> Iterator[Finding]:
    for component in (each for each in spec.stack if each.values):
        basis = key_list(component.name, component.version).basis
        caveat = f"This is judged by {basis}; preflight reads the pinned chart." if basis else ""
        yield from unread_values(spec, component, listed_keys(component.name, component.version), caveat)


@rule(pulls_charts=True, offline=_by_the_listed_keys)
def charts(context: PreflightContext) -> Iterator[Finding]:
    """Each chart can be pulled, has its locked digest, renders, and reads each Helm value that you set."""
    steps = [step for step in context.plan.steps.values() if step.runs_helm]
    steps += [
        replace(step, component=replace(step.component, version=stop, values={}, layers=()))
        for step in steps
        for stop in step.stops
    ]
    try:
        renderings = context.renderings
    except InputError:
        return  # The rule helm-version reports this.
    for step, rendering in zip(steps, renderings.of(steps), strict=True):
        if rendering.keys:
            yield from unread_values(context.spec, step.component, rendering.keys)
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
