"""Lists every gate by name."""

from typing import NamedTuple

from aliquot.deploy.gates import enforcers, gpu_operator, gpu_pools, kai_scheduler
from aliquot.deploy.gates.waiting import Gate
from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, GPU_POOLS, HAMI_ISOLATOR, KAI_SCHEDULER


class RegisteredGate(NamedTuple):
    """A gate, with the seconds that it may go without progress."""

    check: Gate
    timeout: int = 600


GATES = {
    # The driver's own startup probe allows 21 minutes.
    GPU_OPERATOR: RegisteredGate(gpu_operator.gate, timeout=1500),
    GPU_POOLS: RegisteredGate(gpu_pools.gate),
    GPU_FRACTIONING: RegisteredGate(enforcers.gpu_fractioning),
    HAMI_ISOLATOR: RegisteredGate(enforcers.hami_isolator),
    KAI_SCHEDULER: RegisteredGate(kai_scheduler.gate),
    "sharing_mode": RegisteredGate(kai_scheduler.sharing_mode),
}
