"""Says what each disruption does to tenants. A plan and a comparison of pin sets use the same words."""

from aliquot.model.modes import Mode
from aliquot.model.spec import GPU_FRACTIONING, HAMI_ISOLATOR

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
WHILE_KAI_IS_AWAY = (
    "running pods and queues stay, but nothing is scheduled meanwhile. A fraction pod created then misses "
    "KAI's webhook, may never start or get no limit, and should be created again"
)
