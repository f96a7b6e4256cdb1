"""What each upstream release changed for those who already ran the one before, as data."""

from typing import NamedTuple

from aliquot import versions
from aliquot.compatibility import DRIVER
from aliquot.spec import GPU_FRACTIONING, GPU_OPERATOR, KAI_SCHEDULER


class Default(NamedTuple):
    component: str
    since: str
    key: str
    before: str
    after: str
    remark: str = ""


class Retired(NamedTuple):
    component: str
    since: str
    key: str
    advice: str = ""


class Hazard(NamedTuple):
    """A fault of the step across a version, not of the version itself."""

    component: str
    since: str
    what: str


_PINNED = "aliquot pins it"
DEFAULTS = (
    Default(GPU_OPERATOR, "v26.3.0", "driver.version", "580.105.08", "580.126.20", _PINNED),
    Default(GPU_OPERATOR, "v26.3.0", "toolkit.version", "v1.18.1", "v1.19.0"),
    Default(GPU_OPERATOR, "v26.3.0", "devicePlugin.version", "v0.18.1", "v0.19.0"),
    Default(GPU_OPERATOR, "v26.3.0", "ccManager.enabled", "false", "true"),
    Default(GPU_OPERATOR, "v26.3.2", "toolkit.version", "v1.19.0", "v1.19.1"),
    Default(GPU_OPERATOR, "v26.3.2", "devicePlugin.version", "v0.19.0", "v0.19.2"),
    Default(GPU_OPERATOR, "v26.3.3", "devicePlugin.version", "v0.19.2", "v0.19.3"),
    Default(GPU_OPERATOR, "v26.7.0", "driver.version", "580.126.20", "595.91.07", _PINNED),
    Default(GPU_OPERATOR, "v26.7.0", "toolkit.version", "v1.19.1", "v1.20.0"),
    Default(GPU_OPERATOR, "v26.7.0", "devicePlugin.version", "v0.19.3", "v0.20.0"),
    Default(GPU_OPERATOR, "v26.7.0", "dcgmExporter.serviceMonitor.enabled", "false", "true"),
    Default(GPU_OPERATOR, "v26.7.1", "toolkit.version", "v1.20.0", "v1.20.1"),
    Default(GPU_OPERATOR, "v26.7.1", "devicePlugin.version", "v0.20.0", "v0.20.1"),
    Default(GPU_FRACTIONING, "v0.1.9", "mpsd's memory limit", "256Mi", "1Gi"),
    Default(
        KAI_SCHEDULER,
        "v0.18.0",
        "the sharing mode",
        "Disabled",
        "NonMemoryEnforced",
        "aliquot always sends the declared mode",
    ),
    Default(KAI_SCHEDULER, "v0.18.0", "the hooks' image", "crd-upgrader", "helm-hooks", "a mirror needs it"),
    Default(KAI_SCHEDULER, "v0.18.0", "init containers count towards a queue's use", "false", "true"),
)
"""In order of version for each key. The ones that bear on GPU sharing; the charts hold many more."""

RETIRED = (
    Retired(GPU_OPERATOR, "v26.3.0", "operator.initContainer"),
    Retired(KAI_SCHEDULER, "v0.17.0", "admission.certSecretName"),
    Retired(KAI_SCHEDULER, "v0.17.0", "queuecontroller.certSecretName"),
    Retired(KAI_SCHEDULER, "v0.18.0", "global.gpuSharing", "aliquot_sharing_mode sets the mode"),
    Retired(KAI_SCHEDULER, "v0.18.0", "global.fips", "use global.fipsMode"),
)

HAZARDS = (Hazard(DRIVER, "615.0", "on H100, the next MIG change can fail (Xid 119) until the node reboots"),)


def crosses(since: str, old: str | None, new: str | None) -> bool:
    """Whether one of the two versions has a change and the other lacks it."""
    return old is not None and new is not None and versions.below(old, since) != versions.below(new, since)
