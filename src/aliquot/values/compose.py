"""Merges aliquot's values for a release with the user's."""

from collections.abc import Callable

from aliquot.model.spec import (
    GPU_FRACTIONING,
    GPU_OPERATOR,
    GPU_POOLS,
    HAMI_ISOLATOR,
    KAI_SCHEDULER,
    TENANCY,
    Spec,
)
from aliquot.util.helm_yaml import rounded
from aliquot.util.merge import merge
from aliquot.util.trees import Tree
from aliquot.values import enforcers, gpu_operator, gpu_pools, kai_scheduler, tenancy
from aliquot.values.wiring import Wiring

_OURS: dict[str, Callable[[Spec, Wiring], Tree]] = {
    GPU_OPERATOR: gpu_operator.values,
    GPU_FRACTIONING: enforcers.gpu_fractioning,
    HAMI_ISOLATOR: enforcers.hami_isolator,
    KAI_SCHEDULER: kai_scheduler.values,
    GPU_POOLS: gpu_pools.values,
    TENANCY: tenancy.values,
}


def values_for(component: str, spec: Spec, wiring: Wiring) -> Tree:
    """Return the values that Helm is given for a component."""
    values: Tree = rounded(merge(_OURS[component](spec, wiring), spec.components[component].values))
    return values
