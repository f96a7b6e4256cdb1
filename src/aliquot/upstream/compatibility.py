"""Lists the versions that work together. A version that is not listed follows its release line.

What is known when a pin set ships is in its file. What holds across sets, or is found out later, is here.
"""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from aliquot.model.modes import Mode
from aliquot.model.spec import COMPONENTS, GPU_FRACTIONING, GPU_OPERATOR, KAI_SCHEDULER
from aliquot.upstream import pins, thresholds
from aliquot.upstream.catalog import TITLES
from aliquot.util import versions
from aliquot.util.trees import Tree, dig

DRIVER = "driver"
PIN_TITLES = {DRIVER: "Driver", **TITLES}


class VersionRange(NamedTuple):
    """A range of release lines, both ends included."""

    oldest: str
    newest: str


class OperatorLine(NamedTuple):
    """The versions of Kubernetes and containerd that one release line of the GPU Operator supports."""

    kubernetes: VersionRange
    containerd: VersionRange


def _known(component: str) -> tuple[str, ...]:
    """Return the component's versions that any shipped pin set names, oldest first."""
    found: set[str | None] = set()
    for each in pins.shipped().values():
        found.add(each.driver if component == DRIVER else each.charts.get(component))
        found.update(dig(each.upstream, f"other_versions.{component}", ()))
    return tuple(sorted(filter(None, found), key=lambda version: versions.parse(version) or ()))


KNOWN_VERSIONS = {name: _known(name) for name in (*COMPONENTS, DRIVER)}

OPERATOR_LINES = {
    line: OperatorLine(VersionRange(*supports["kubernetes"]), VersionRange(*supports["containerd"]))
    for each in pins.shipped().values()
    for line, supports in each.upstream.get("operator_lines", {}).items()
}

OLDEST_OPERATOR_TO_LEAVE = "25.3"
"""This is the oldest release line from which aliquot can upgrade: the one just before the known ones."""

KAI_KUBERNETES = VersionRange("1.28", "1.36")

_ANY_MODE = {GPU_OPERATOR: "v25.10.0", KAI_SCHEDULER: "v0.16.0"}
MINIMUM_VERSIONS = {
    Mode.DISABLED: _ANY_MODE,
    Mode.NON_MEMORY_ENFORCED: _ANY_MODE,
    Mode.HAMI_CORE: _ANY_MODE | {KAI_SCHEDULER: thresholds.KAI_HAMI_CORE},
    Mode.NV_FRACTIONS: {
        GPU_OPERATOR: thresholds.OPERATOR_NV_FRACTIONS,
        KAI_SCHEDULER: thresholds.KAI_NV_FRACTIONS,
        GPU_FRACTIONING: "v0.1.3",
        DRIVER: thresholds.DRIVER_NV_FRACTIONS,
    },
}
NV_FRACTIONS_OPERANDS = thresholds.OPERANDS_NV_FRACTIONS


class BugSymptom(Enum):
    """How a bug shows to someone whose pod does not run."""

    RUNTIME_BROKEN = auto()
    NO_FRACTIONS_ON_NODE = auto()
    BIND_FAILS = auto()
    NO_KAI_CONFIG = auto()


class KnownIssue(NamedTuple):
    """A bug in a range of a component's versions."""

    component: str
    since: str
    fixed_in: str
    what: str
    is_blocker: bool = False
    platform: str | None = None
    symptom: BugSymptom | None = None

    def is_in(self, version: str | None) -> bool:
        return versions.below(version, self.fixed_in) and not versions.below(version, self.since)


KNOWN_ISSUES = (
    KnownIssue(
        GPU_OPERATOR,
        "v25.10.0",
        "v25.10.1",
        "its toolkit overwrites containerd's imports",
        is_blocker=True,
        symptom=BugSymptom.RUNTIME_BROKEN,
    ),
    KnownIssue(
        GPU_OPERATOR, "v26.3.0", "v26.3.3", "every ibverbs device is injected into GPU pods", is_blocker=True
    ),
    KnownIssue(
        GPU_FRACTIONING,
        "v0.1.0",
        "v0.1.9",
        "mpsd is killed for memory on nodes with four or more GPUs",
        symptom=BugSymptom.NO_FRACTIONS_ON_NODE,
    ),
    KnownIssue(
        KAI_SCHEDULER,
        "v0.18.0",
        "v0.18.7",
        "the binder can panic, or drop a GPU reservation while it retries a bind",
        symptom=BugSymptom.BIND_FAILS,
    ),
    KnownIssue(
        KAI_SCHEDULER,
        "v0.17.0",
        "v0.18.7",
        "its SCC leaves out the hook that creates the Config",
        platform="openshift",
        symptom=BugSymptom.NO_KAI_CONFIG,
    ),
)
RETRACTED = {KAI_SCHEDULER: ("v0.20.0", "v0.20.1")}


class RetiredKey(NamedTuple):
    """A Helm value that a release stopped reading."""

    component: str
    since: str
    key: str
    advice: str = ""


RETIRED = tuple(RetiredKey(**entry) for entry in pins.upstream_entries("retired"))


def retired_key(component: str, key: str, version: str | None) -> RetiredKey | None:
    """Return the entry of a key that this version of a chart no longer reads, if there is one."""
    found = (each for each in RETIRED if (each.component, each.key) == (component, key))
    return next((each for each in found if not versions.below(version, each.since)), None)


class UpgradeHazard(NamedTuple):
    """A problem of upgrading across a version, which a fresh install of that version does not have."""

    component: str
    since: str
    what: str
    operand: str | None = None
    """The section of the GPU Operator's values whose default image has the problem."""


HAZARDS = tuple(UpgradeHazard(**entry) for entry in pins.upstream_entries("hazards"))


def hazards_between(
    before: Mapping[str, str | None], after: Mapping[str, str | None], operator_values: Tree
) -> Iterator[str]:
    """Describe each hazard on the way between two sets of versions, in either direction."""
    for hazard in HAZARDS:
        old, new = before.get(hazard.component), after.get(hazard.component)
        own = dig(operator_values, hazard.operand, {}) if hazard.operand else {}
        has_default_image = dig(own, "enabled") is not False and not dig(own, "version")
        if has_default_image and versions.crosses(hazard.since, old, new):
            yield f"{PIN_TITLES[hazard.component]} {old} to {new}: {hazard.what}"
