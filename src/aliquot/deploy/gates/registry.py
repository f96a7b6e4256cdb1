"""Every gate by name, with the seconds that it may go without progress."""

from typing import NamedTuple

from aliquot.deploy.gates import enforcers, gpu_operator, gpu_pools, kai_scheduler
from aliquot.deploy.gates.waiting import Gate
from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, GPU_POOLS, HAMI_ISOLATOR, KAI_SCHEDULER


class RegisteredGate(NamedTuple):
    look: Gate
    patience: int = 600


GATES = {
    GPU_OPERATOR: RegisteredGate(
        gpu_operator.gate, patience=1500
    ),  # the driver's own startup probe allows 21 minutes
    GPU_POOLS: RegisteredGate(gpu_pools.gate),
    GPU_FRACTIONING: RegisteredGate(enforcers.gpu_fractioning),
    HAMI_ISOLATOR: RegisteredGate(enforcers.hami_isolator),
    KAI_SCHEDULER: RegisteredGate(kai_scheduler.gate),
    "sharing_mode": RegisteredGate(kai_scheduler.sharing_mode),
}
