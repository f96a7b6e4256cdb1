"""What upstream says about versions, as data. A version that is not listed follows its release line."""

from typing import NamedTuple

from aliquot.catalog import TITLES
from aliquot.modes import Mode
from aliquot.spec import GPU_FRACTIONING, GPU_OPERATOR, HAMI_ISOLATOR, KAI_SCHEDULER

DRIVER = "driver"
PIN_TITLES = {DRIVER: "Driver", **TITLES}


class Span(NamedTuple):
    """Release lines, both ends included."""

    oldest: str
    newest: str


class OperatorLine(NamedTuple):
    kubernetes: Span
    containerd: Span


OPERATOR_LINES = {
    "25.10": OperatorLine(Span("1.30", "1.35"), Span("1.7", "2.2")),
    "26.3": OperatorLine(Span("1.32", "1.36"), Span("1.7", "2.3")),
    "26.7": OperatorLine(Span("1.33", "1.37"), Span("2.0", "2.3")),
}
"""In order: the GPU Operator upgrades only within a line or to the next."""

OLDEST_OPERATOR_TO_LEAVE = "25.3"
"""The line just before those."""

KAI_KUBERNETES = Span("1.28", "1.36")

KNOWN_VERSIONS = {
    GPU_OPERATOR: (
        "v25.10.0",
        "v25.10.1",
        "v26.3.0",
        "v26.3.1",
        "v26.3.2",
        "v26.3.3",
        "v26.7.0",
        "v26.7.1",
        "v26.7.2",
    ),
    GPU_FRACTIONING: ("v0.1.8", "v0.1.9"),
    HAMI_ISOLATOR: ("1.1.0-chart",),
    KAI_SCHEDULER: ("v0.16.8", "v0.17.0", "v0.18.6", "v0.18.7", "v0.18.9"),
}
KNOWN_DRIVERS = ("580.95.05", "580.105.08", "580.126.20", "580.173.02", "595.91.07", "610.57.04", "615.71.09")

_ANY_MODE = {GPU_OPERATOR: "v25.10.0", KAI_SCHEDULER: "v0.16.0"}
FLOORS = {
    Mode.DISABLED: _ANY_MODE,
    Mode.NON_MEMORY_ENFORCED: _ANY_MODE,
    Mode.HAMI_CORE: _ANY_MODE | {KAI_SCHEDULER: "v0.17.0"},
    Mode.NV_FRACTIONS: {
        GPU_OPERATOR: "v26.7.1",
        KAI_SCHEDULER: "v0.18.0",
        GPU_FRACTIONING: "v0.1.3",
        DRIVER: "615.0",
    },
}
NV_FRACTIONS_OPERANDS = {"toolkit": "v1.20.1", "devicePlugin": "v0.20.1"}
"""The first with the hook that applies memory limits."""


class KnownIssue(NamedTuple):
    component: str
    since: str
    fixed_in: str
    what: str
    is_blocker: bool = False
    platform: str | None = None


KNOWN_ISSUES = (
    KnownIssue(
        GPU_OPERATOR, "v25.10.0", "v25.10.1", "its toolkit overwrites containerd's imports", is_blocker=True
    ),
    KnownIssue(
        GPU_OPERATOR, "v26.3.0", "v26.3.3", "every ibverbs device is injected into GPU pods", is_blocker=True
    ),
    KnownIssue(
        GPU_FRACTIONING, "v0.1.0", "v0.1.9", "mpsd is killed for memory on nodes with four or more GPUs"
    ),
    KnownIssue(
        KAI_SCHEDULER,
        "v0.18.0",
        "v0.18.7",
        "the binder can panic, or drop a GPU reservation while it retries a bind",
    ),
    KnownIssue(
        KAI_SCHEDULER,
        "v0.17.0",
        "v0.18.7",
        "its SCC leaves out the hook that creates the Config",
        platform="openshift",
    ),
)
RETRACTED = {KAI_SCHEDULER: ("v0.20.0", "v0.20.1")}
