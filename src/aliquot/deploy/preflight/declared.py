"""Gives a rule the settings that the inventory alone decides, in the form in which a plan has them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from aliquot.model.finding import Finding, Level
from aliquot.model.spec import GPU_OPERATOR, KAI_SCHEDULER, Spec
from aliquot.upstream.platforms import NODE_IMAGES
from aliquot.util.trees import Tree
from aliquot.values.compose import values_for
from aliquot.values.wiring import Wiring, derive


@dataclass(frozen=True)
class StackSettings:
    """The settings of the stack after a run. Offline, those of a component that someone else installs are empty."""

    spec: Spec
    wiring: Wiring
    operator: Tree
    kai: Tree


SettingsJudge = Callable[[StackSettings], Iterable[Finding]]


def judge_offline(judge: SettingsJudge, spec: Spec) -> Iterator[Finding]:
    """Yield what a rule finds in the declared settings. A blocker that some node image would lift is a warning."""
    for finding in judge(_declared(spec, spec.assumed_node_image)):
        images = NODE_IMAGES if spec.node_image == "auto" and finding.level is Level.BLOCKER else ()
        is_certain = all(finding in judge(_declared(spec, image)) for image in images)
        yield finding if is_certain else replace(finding, level=Level.WARNING)


def _declared(spec: Spec, node_image: str) -> StackSettings:
    components = {
        name: each if each.managed else replace(each, values={}) for name, each in spec.components.items()
    }
    own = replace(
        spec, components=components, platform="generic" if spec.platform == "auto" else spec.platform
    )
    wiring = derive(own, node_image)
    operator, kai = (
        values_for(name, own, wiring) if components[name].managed else {}
        for name in (GPU_OPERATOR, KAI_SCHEDULER)
    )
    return StackSettings(own, wiring, operator, kai)
