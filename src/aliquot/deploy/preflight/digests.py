"""This rule checks that a locked pin set still describes the registry. A chart's digest is checked at each pull."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from aliquot.artifacts import images
from aliquot.artifacts.registry import Registries, RegistryError
from aliquot.artifacts.requirements import systems_of
from aliquot.deploy.preflight.rule import PreflightContext, rule
from aliquot.errors import InputError
from aliquot.helm.manifests import parse_manifests
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import COMPONENTS, Component, Spec
from aliquot.upstream import pins
from aliquot.util.wording import some

_LOCK_AGAIN = "lock again with `aliquot pins lock`."


def _unlocked_charts(spec: Spec, components: Iterable[Component], level: Level) -> Iterator[Finding]:
    for chart in map(pins.chart_key, components):
        if spec.digests and chart not in spec.digests.charts:
            next_step = f"After a change of mode or version, {_LOCK_AGAIN}"
            yield Finding(f"{spec.pins} is locked, but not for the chart {chart}", next_step, level)


def _offline(spec: Spec) -> Iterator[Finding]:
    """Only warn, since a release that has nothing to change needs no chart."""
    return _unlocked_charts(spec, (each for each in spec.stack if each.managed), Level.WARNING)


@rule(pulls_charts=True, offline=_offline)
def locked_digests(context: PreflightContext) -> Iterator[Finding]:
    """A locked pin set covers each chart and image that is needed, and no image's tag has moved."""
    digests = context.spec.digests
    steps = [step for name, step in context.plan.steps.items() if name in COMPONENTS and step.runs_helm]
    if digests is None or not steps:
        return
    yield from _unlocked_charts(context.spec, (step.component for step in steps), Level.BLOCKER)
    for step in steps:
        for stop in step.stops:
            if (chart := pins.chart_key(replace(step.component, version=stop))) not in digests.charts:
                yield Finding(f"the upgrade passes through {chart}, which is not locked", level=Level.WARNING)
    if unlocked := _needed_images(context) - digests.images.keys():
        yield Finding(
            f"{context.spec.pins} is locked, but not for {some(unlocked, 4)}",
            f"After a change of registry, driver, values or node OS, or an upgrade of aliquot, {_LOCK_AGAIN}",
        )
    try:
        now = Registries(context.spec.registry_ca_file).digests(digests.images)
    except RegistryError as error:
        yield Finding(
            f"the locked images cannot be compared: {str(error).rstrip('.')}",
            "Restore access, or waive this rule.",
        )
        return
    if moved := [
        f"{image} ({now[image] or 'gone'})"
        for image, digest in digests.images.items()
        if now[image] != digest
    ]:
        yield Finding(
            f"images have changed since {context.spec.pins} was locked: {some(moved, 4)}",
            f"Find out why. To accept them, {_LOCK_AGAIN}",
        )


def _needed_images(context: PreflightContext) -> set[str]:
    """Return the images that the plan's charts name. Other rules report a chart that cannot be rendered."""
    steps = [context.plan.step(each.name) for each in context.own_components if each.managed]
    try:
        rendered = [item for each in context.renderings.of(steps) for item in parse_manifests(each.manifests)]
    except InputError:
        return set()
    return {
        images.qualified(context.spec.probe_image),
        *images.named_in(rendered, systems_of(context.spec, context.facts)),
    }
