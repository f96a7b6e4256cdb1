"""Computes the values for charts/gpu-pools."""

from aliquot.model.spec import GPU_OPERATOR, KAI_SCHEDULER, SYSTEM_NAMESPACE, Pool, PoolPolicy, Spec
from aliquot.upstream.pod_keys import RESERVATION_NAMESPACE, SCALING_NAMESPACE
from aliquot.util.trees import Tree, dig
from aliquot.values import time_slicing
from aliquot.values.wiring import Wiring

_SUITE_NAMESPACE = "aliquot-conformance"


def is_needed(spec: Spec) -> bool:
    """Return whether the chart has anything to install: a time-sliced pool or the pool policy."""
    return spec.pool_policy is not PoolPolicy.OFF or any(pool.replicas for pool in spec.pools)


def values(spec: Spec, wiring: Wiring) -> Tree:
    operator = spec.components[GPU_OPERATOR]
    policy: Tree = {"action": spec.pool_policy.value}
    if spec.pool_policy is not PoolPolicy.OFF:
        policy |= {
            "sharingMode": spec.mode.value,
            "stackNamespaces": stack_namespaces(spec),
            "exemptNamespaces": list(spec.pool_policy_exempt),
        }
    return {
        "pools": [_pool(pool, wiring.platform) for pool in spec.pools],
        "profiles": {"create": not operator.managed, "namespace": operator.namespace},
        "policy": policy,
    }


def stack_namespaces(spec: Spec) -> list[str]:
    """Return the namespaces in which the stack's own pods take GPUs: validators, KAI's pods and probes."""
    kai = spec.components[KAI_SCHEDULER].values
    return [
        spec.components[GPU_OPERATOR].namespace,
        dig(kai, "global.resourceReservation.namespace", RESERVATION_NAMESPACE),
        dig(kai, "nodescaleadjuster.scalingPodNamespace", SCALING_NAMESPACE),
        SYSTEM_NAMESPACE,
        _SUITE_NAMESPACE,
    ]


def _pool(pool: Pool, platform: str) -> Tree:
    entry: Tree = {"name": pool.name, "kind": pool.kind.value, "selector": dict(pool.selector)}
    entry |= {"replicas": pool.replicas, "profile": pool.own_profile}
    if pool.karpenter:
        entry["karpenter"] = {"gpu_counts": list(pool.karpenter.gpu_counts)}
        if label := time_slicing.count_label(pool, platform):
            entry["karpenter"]["gpu_count_label"] = label
    return {key: value for key, value in entry.items() if value}
