"""Checks that each pool offers what its kind says, as far as the API shows."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from aliquot.cluster import fitness, nodes
from aliquot.cluster.nodes import replicas_on
from aliquot.kube import kinds
from aliquot.model.spec import Pool, PoolKind, PoolPolicy
from aliquot.suite import (
    SHARING,
    CheckResult,
    CheckScope,
    ClusterUnderTest,
    Feature,
    NotApplicable,
    Profile,
    Severity,
    Untested,
    check,
)
from aliquot.suite.node_eligibility import is_joining
from aliquot.upstream.node_labels import COUNT_LABEL, PROFILE_LABEL
from aliquot.upstream.object_names import NAME_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some
from aliquot.values import time_slicing
from aliquot.values.wiring import GPU_TOLERATION

read_only_check = partial(check, profile=Profile.READ_ONLY, scope=CheckScope.CLUSTER)

ACTIONS = {PoolPolicy.WARN: "Warn", PoolPolicy.REFUSE: "Deny"}


@read_only_check(
    "pools.slices",
    "A time-sliced node offers each of its GPUs as many times as its pool has replicas.",
    needs=Feature.TIME_SLICED_POOL,
)
def test_a_time_sliced_node_offers_its_slices(cluster: ClusterUnderTest, result: CheckResult) -> None:
    def fault(node: Tree, pool: Pool) -> str | None:
        cards, offered = time_slicing.cards_of(node), nodes.allocatable_gpus(node)
        if cards is None:
            return f"lacks the label {COUNT_LABEL}"
        if offered == (expected := cards * (pool.replicas or 1)):
            return None
        profile = time_slicing.selected_by(node)
        cause = f"selects the profile {profile}" if profile else f"has no label {PROFILE_LABEL}"
        return f"offers {offered}, not {count(cards, 'GPU')} x {pool.replicas} = {expected}, and {cause}"

    next_step = "Run site.yml, and put the profile's label in the template of nodes that are yet to come."
    offered = judge_nodes(cluster, result, PoolKind.TIME_SLICED, fault, next_step)
    result.passed(f"{count(sum(offered.values()), 'slice')} on {count(len(offered), 'node')}, as declared")


@read_only_check(
    "pools.whole-cards",
    "No node of an exclusive pool offers a card more than once.",
    needs=Feature.EXCLUSIVE_POOL,
    severity=Severity.CRITICAL,
)
def test_an_exclusive_node_offers_whole_cards(cluster: ClusterUnderTest, result: CheckResult) -> None:
    def fault(node: Tree, _: Pool) -> str | None:
        replicas = replicas_on(node)
        return f"offers each GPU {replicas} times" if replicas > 1 else None

    next_step = f"Remove its label {PROFILE_LABEL} or the default profile, or declare the pool time_sliced."
    offered = judge_nodes(cluster, result, PoolKind.EXCLUSIVE, fault, next_step)
    result.passed(f"{count(sum(offered.values()), 'whole GPU')} on {count(len(offered), 'node')}")


@read_only_check(
    "pools.no-mixing",
    "No fraction runs on a node whose GPUs are time-sliced or split by MIG.",
    modes=SHARING,
    severity=Severity.CRITICAL,
)
def test_no_fraction_runs_on_a_slice(cluster: ClusterUnderTest, result: CheckResult) -> None:
    fractions = cluster.snapshot.running_fractions

    faults = [
        f"{objects.full_name(pod)} runs on {name}, where {fault}"
        for pod in fractions
        if (name := pod["spec"]["nodeName"]) in cluster.nodes
        and (fault := fitness.overbooking_fault(cluster.nodes[name]))
    ]

    result.record(fraction_pods=len(fractions))
    result.expect_none(faults, "Move them to a fractional pool. aliquot_pool_policy keeps new ones off.")
    result.passed(f"{count(len(fractions), 'fraction pod')}, and none on a slice")


@read_only_check(
    "pools.policy",
    "The pool policy is installed, and bound with the declared action.",
    needs=Feature.POOL_POLICY,
)
def test_the_policy_is_bound(cluster: ClusterUnderTest, result: CheckResult) -> None:
    declared = cluster.spec.pool_policy
    policies = cluster.api.list(kinds.ADMISSION_POLICY, labels=f"{NAME_LABEL}=gpu-pools")
    names = sorted(map(objects.name, policies))
    actions = {
        action
        for binding in cluster.api.list(kinds.ADMISSION_POLICY_BINDING)
        if dig(binding, "spec.policyName") in names
        for action in dig(binding, "spec.validationActions", [])
    }

    result.record(policies=names, actions=sorted(actions))
    result.expect(
        bool(names), "there is no ValidatingAdmissionPolicy of the chart gpu-pools.", "Run site.yml."
    )
    result.expect(
        actions & set(ACTIONS.values()) == {ACTIONS[declared]},
        f"aliquot_pool_policy is {declared}, so {some(names)} should be bound with {ACTIONS[declared]}; it is bound "
        f"with {some(actions) or 'nothing'}.",
        "Run site.yml.",
    )
    result.passed(f"{some(names)} is bound with {ACTIONS[declared]}")


@read_only_check(
    "pools.overlap",
    "It lists the pools in which a pod with no selector may get a time slice instead of a whole GPU.",
    needs=Feature.TIME_SLICED_POOL,
    only_measures=True,
)
def test_overlapping_pools_are_listed(cluster: ClusterUnderTest, result: CheckResult) -> None:
    is_guarded = cluster.spec.pool_policy is PoolPolicy.REFUSE
    warnings = [] if is_guarded else list(overlaps(cluster.spec.pools))

    result.record(warnings=warnings)
    result.passed(
        "the policy refuses a pod that names no pool" if is_guarded else count(len(warnings), "warning")
    )


def overlaps(pools: tuple[Pool, ...]) -> Iterator[str]:
    """Yield a warning for each time-sliced pool whose taints a pod for a whole-GPU pool would tolerate."""
    for sliced, whole in product(pools, pools):
        barriers = [taint for taint in sliced.taints if taint["effect"] != "PreferNoSchedule"]
        least = [GPU_TOLERATION, *whole.tolerations]
        if (
            sliced.replicas
            and not whole.replicas
            and all(objects.tolerates(least, each) for each in barriers)
        ):
            yield (
                f"a pod for the pool {whole.name} that has no selector may get a slice in {sliced.name}. "
                f"Give {sliced.name} a taint of its own, or set aliquot_pool_policy: refuse."
            )


def judge_nodes(
    cluster: ClusterUnderTest,
    result: CheckResult,
    kind: PoolKind,
    fault: Callable[[Tree, Pool], str | None],
    next_step: str,
) -> dict[str, int]:
    """Fail if a node in a pool of this kind has the fault. Otherwise return how many GPUs each offers."""
    pools = [members for members in cluster.snapshot.pools if members.pool.kind is kind]
    faults, offered = [], {}
    for pool, node in ((members.pool, node) for members in pools for node in members.live):
        found = fault(node, pool)
        if not (found and is_joining(node, pool, cluster.timeouts, cluster.spec)):
            offered[objects.name(node)] = nodes.allocatable_gpus(node)
            faults += [f"{objects.name(node)} in the pool {pool.name} {found}"] if found else []

    result.record(offered=offered)
    result.expect_none(faults, next_step)
    if offered:
        return offered
    if absence := cluster.why_none_in([members.pool for members in pools]):
        raise NotApplicable(absence)
    raise Untested(f"no node of a pool of kind {kind} is Ready and not cordoned.")
