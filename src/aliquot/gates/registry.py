"""Every gate by name, with the seconds that it may go without progress."""

from typing import NamedTuple

from aliquot.gates import enforcers, gpu_operator, gpu_pools, kai_scheduler
from aliquot.gates.waiting import Gate
from aliquot.spec import GPU_FRACTIONING, GPU_OPERATOR, GPU_POOLS, HAMI_ISOLATOR, KAI_SCHEDULER


class Entry(NamedTuple):
    look: Gate
    patience: int = 600


GATES = {
    GPU_OPERATOR: Entry(gpu_operator.gate, patience=1500),  # the driver's own startup probe allows 21 minutes
    GPU_POOLS: Entry(gpu_pools.gate),
    GPU_FRACTIONING: Entry(enforcers.gpu_fractioning),
    HAMI_ISOLATOR: Entry(enforcers.hami_isolator),
    KAI_SCHEDULER: Entry(kai_scheduler.gate),
    "sharing_mode": Entry(kai_scheduler.sharing_mode),
}
