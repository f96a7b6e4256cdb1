"""Says what each disruption does to tenants. A plan and a comparison of pin sets use the same words."""

from typing import NamedTuple

from aliquot.model.modes import Mode
from aliquot.model.spec import GPU_FRACTIONING, HAMI_ISOLATOR
from aliquot.upstream.thresholds import OPERATOR_RESTARTS_DRIVER_IN_PLACE
from aliquot.util import versions

WHILE_AN_ENFORCER_CHANGES = {
    GPU_FRACTIONING: "its daemons restart on all nodes at once. Containers that start meanwhile get no limit, "
    "and are stopped when the daemons return; sm-sharing pods lose their MPS server",
    HAMI_ISOLATOR: "its library is overwritten under running pods, and pods admitted while its webhook "
    "restarts get no limit",
}
AFTER_A_MODE_CHANGE = {
    Mode.DISABLED: "KAI will refuse every update to them, finalizer removal included",
    Mode.NV_FRACTIONS: "the fractioning daemons stop running containers that carry a memory request but have no cap, "
    "and the others stay uncapped until `aliquot restart-uncapped` restarts them",
    Mode.HAMI_CORE: "only new pods get HAMi's cap, so run `aliquot restart-uncapped` afterwards; "
    "a container that restarts may lose its cap or its GPU",
    Mode.NON_MEMORY_ENFORCED: "a container that restarts may lose its cap or its GPU",
}
WHILE_FRACTIONING_AWAITS_THE_DRIVER = (
    "the fractioning daemons leave all these nodes at once, and each takes no new fraction until its restart is "
    "over. A container of a pod that is already there, and that starts meanwhile, gets no limit until it is evicted "
    "or the daemons return and stop it"
)
WHILE_KAI_IS_AWAY = (
    "running pods and queues stay, but nothing is scheduled meanwhile. A fraction pod created then misses "
    "KAI's webhook, may never start or get no limit, and should be created again"
)


class SameDriverRestart(NamedTuple):
    """Why a driver whose version stays restarts all the same."""

    reason: str
    is_certain: bool
    """If it is False, the pod may be replaced in place, with the driver left loaded and no GPU pod evicted."""


def same_driver_restart(driver: str, old_chart: str | None, new_chart: str | None) -> SameDriverRestart:
    """Explain the restart that follows a new chart, or a change to the labels or tolerations of every operand."""
    # Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/templates/_helpers.tpl
    cause = (
        "its pod's template changes"
        if versions.same(old_chart, new_chart)
        else "the chart's version is a label of its pod"
    )
    start = f"Its version stays {driver}, but {cause}, so the GPU Operator replaces that pod"
    if versions.line(old_chart) != versions.line(new_chart):
        return SameDriverRestart(f"{start}, and each release line has its own driver manager.", True)
    if versions.below(new_chart, OPERATOR_RESTARTS_DRIVER_IN_PLACE):
        since = OPERATOR_RESTARTS_DRIVER_IN_PLACE
        return SameDriverRestart(f"{start}, and before {since} it always reloads the driver then.", True)
    return SameDriverRestart(
        f"{start}. GPU pods are evicted only if the pod's images or variables change too, as with a new driver "
        "manager. That shows only once the release is changed.",
        False,
    )
