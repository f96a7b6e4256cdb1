"""These rules are about the queue binding, retired queues, and quotas that the cluster cannot honour."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from aliquot.cluster import node_pools, nodes
from aliquot.cluster.facts import Facts
from aliquot.cluster.installs import synced_by
from aliquot.cluster.queue_use import QueueNaming
from aliquot.deploy.plan import teams
from aliquot.deploy.preflight.rule import PreflightContext, offline_rule, rule
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import KAI_SCHEDULER, TENANCY, QueueBinding, Spec
from aliquot.upstream.object_names import RELEASE_NAME_ANNOTATION
from aliquot.upstream.thresholds import ADMISSION_POLICIES
from aliquot.util import objects, versions
from aliquot.util.trees import dig
from aliquot.util.wording import count, some
from aliquot.values.tenancy import BINDING, KAI_LABELS
from aliquot.values.time_slicing import cards_of


@offline_rule
def queue_namespaces(spec: Spec) -> Iterator[Finding]:
    """With the queue binding, each leaf queue lists a namespace."""
    parents = {queue.parent for queue in spec.queues}
    closed = [
        queue.name
        for queue in spec.queues
        if not (queue.namespaces or queue.is_manifest or queue.name in parents)
    ]
    if closed and spec.queue_binding is not QueueBinding.OFF:
        yield Finding(
            f"no namespace is listed for {some(closed)}, so aliquot_queue_binding lets no pod in",
            "Give each of these queues `namespaces`.",
            Level.WARNING,
        )


@rule(waivable=False, roles=[TENANCY])
def binding_settings(context: PreflightContext) -> Iterator[Finding]:
    """Kubernetes is new enough for `aliquot_queue_binding`, and that policy reads the same labels as KAI."""
    spec, facts = context.spec, context.facts
    if spec.queue_binding is QueueBinding.OFF:
        return
    if versions.below(facts.kubernetes, ADMISSION_POLICIES):
        yield Finding(
            f"the queue binding needs Kubernetes {ADMISSION_POLICIES}, but the cluster runs {facts.kubernetes}",
            "Upgrade Kubernetes, or set aliquot_queue_binding: off.",
        )
    if facts.kai_config is None or context.plan.changes_release(KAI_SCHEDULER):
        return
    ours, naming = context.plan.step(TENANCY).values[BINDING], QueueNaming.of(facts.kai_config)
    for key, used in (("queueLabel", naming.queue_label), ("nodePoolLabel", naming.node_pool_label)):
        if ours[key] != used:
            yield Finding(
                f"KAI reads the label {used}, but the queue binding would read {ours[key]}",
                f"Set {KAI_LABELS[key][0]} to {used} in aliquot_kai_scheduler_values, or run the role "
                f"{KAI_SCHEDULER} first if the label is to change.",
            )
    if ours["schedulerName"] != naming.scheduler_name:
        yield Finding(
            f"KAI is named {naming.scheduler_name}, so the queue binding judges only PodGroups",
            "A pod in another team's queue is then admitted, and stays Pending.",
            Level.WARNING,
        )


@rule(roles=[TENANCY])
def foreign_queues(context: PreflightContext) -> Iterator[Finding]:
    """With the queue binding, no pod or workload uses a queue that its namespace may not use."""
    spec, facts = context.spec, context.facts
    if spec.queue_binding is QueueBinding.OFF:
        return
    namespaces = facts.cluster.list(kinds.NAMESPACE, metadata_only=True)
    rules = teams.rules_after(context.plan.step(TENANCY), spec, namespaces)
    if refused := [use for use in (*facts.pods_in_queues, *facts.workloads_in_queues) if rules.refused(use)]:
        pods = sum(use.is_pod for use in refused)
        amounts = {"existing pod": pods, "workload": len(refused) - pods}
        yield Finding(
            "aliquot_queue_binding: deny would refuse "
            + " and ".join(count(number, noun) for noun, number in amounts.items() if number),
            "Have their owners name a queue of their own, or add the namespace to that queue's `namespaces`. "
            "No pod that runs is stopped.",
            Level.WARNING,
            details=tuple(f"{line}." for line in teams.describe_refused(refused, rules)),
            objects=tuple(sorted(map(str, refused))),
        )


@rule(waivable=False, roles=[TENANCY])
def retired_queues(context: PreflightContext) -> Iterator[Finding]:
    """A queue is retired only if aliquot manages it, and it has no pod and no child that stays."""
    if retiring := context.plan.step(TENANCY).retires:
        for finding in obstacles_to_retirement(retiring, context.spec, context.facts):
            yield replace(finding, level=context.blocker_in_real_run)


def obstacles_to_retirement(names: Collection[str], spec: Spec, facts: Facts) -> Iterator[Finding]:
    """Yield each reason why one of these queues must not be deleted."""
    parents = _parents_after(spec, facts)
    for name in (each for each in names if each in facts.queues):
        queue = facts.queues[name]
        is_ours = objects.annotations(queue).get(RELEASE_NAME_ANNOTATION) == spec.components[TENANCY].release
        if not is_ours or synced_by(queue):
            yield Finding(
                f"the queue {name} is to be retired, but aliquot does not manage it",
                "Take it out of aliquot_retired_queues, and delete it where it was made.",
                objects=(name,),
            )
        if pods := sorted(str(use) for use in facts.pods_in_queues if name in use.queues):
            yield Finding(
                f"the queue {name} is to be retired, but has {count(len(pods), 'pod')}: {some(pods, teams.MOST_NAMES)}",
                "Wait until they end, or have their owners move them to another queue. aliquot deletes no pod.",
                objects=tuple(pods),
            )
        if active := sorted(
            str(use) for use in facts.workloads_in_queues if name in use.queues and not use.is_dormant
        ):
            yield Finding(
                f"the queue {name} is to be retired, but the next pod of {some(active, teams.MOST_NAMES)} needs it",
                "Have the owner delete the workload, scale it to zero, or move it to another queue.",
                objects=tuple(active),
            )
        if children := sorted(child for child, parent in parents.items() if parent == name):
            yield Finding(
                f"the queue {name} is to be retired, but is the parent of {some(children)}, which KAI would ignore",
                "Retire those too, or give them another parent.",
                objects=tuple(children),
            )


@rule(roles=[TENANCY])
def quota_total(context: PreflightContext) -> Iterator[Finding]:
    """The queues' GPU quotas add up to no more GPUs than the cluster has, unless it autoscales."""
    return excess_quota(context.spec, context.facts)


def excess_quota(spec: Spec, facts: Facts) -> Iterator[Finding]:
    """Yield a warning if the queues guarantee more GPUs than there are. Nothing is said while that is unknown."""
    if not spec.queues or (gpus := _fixed_gpus(spec, facts)) is None:
        return
    parents = _parents_after(spec, facts)
    quotas = {name: float(dig(queue, "spec.resources.gpu.quota", 0)) for name, queue in facts.queues.items()}
    quotas |= {queue.name: float(queue.shares["gpu"].quota) for queue in spec.queues}
    children = defaultdict(list)
    for name, parent in parents.items():
        children[parent if parent in parents else None].append(name)
    promised = {name: _promised(name, children, quotas) for name in children[None]}
    if (total := round(sum(promised.values()), 6)) > gpus:
        shares = {name: amount for name, amount in promised.items() if amount}
        listed = some(f"{name} {amount:g}" for name, amount in shares.items())
        yield Finding(
            f"the queues' quotas add up to {total:g} GPUs ({listed}), but the cluster has {gpus}, so KAI cannot "
            "guarantee them all",
            "Lower the quotas, and let a queue go beyond its own with `limit` and `weight`. If the cluster grows, "
            "set autoscaled: true on its pool.",
            Level.WARNING,
            objects=tuple(sorted(shares)),
        )


def _parents_after(spec: Spec, facts: Facts) -> dict[str, str | None]:
    """Return the parent of each queue that the cluster will have after the run."""
    staying = {name: queue for name, queue in facts.queues.items() if name not in spec.retired_queues}
    live = {name: dig(queue, "spec.parentQueue") for name, queue in staying.items()}
    return live | {queue.name: queue.parent for queue in spec.queues}


def _promised(name: str, children: Mapping[str | None, list[str]], quotas: Mapping[str, float]) -> float:
    """Return the GPUs promised to a queue or, if that is more, to those below it. An unlimited quota names none."""
    return max(quotas[name], sum(_promised(child, children, quotas) for child in children.get(name, ())))


def _fixed_gpus(spec: Spec, facts: Facts) -> int | None:
    """Return the GPUs as KAI counts them, slices included, or None if the cluster can grow or a node does not say."""
    if any(pool.autoscaled for pool in spec.pools) or any(
        node_pools.pools_of(each, spec.pools, facts.nodes) for each in facts.node_pools
    ):
        return None
    counts = []
    for node in filter(nodes.is_gpu_node, facts.nodes):
        pool = nodes.pool_of(node, spec.pools)
        replicas = (pool.replicas if pool else None) or 1
        counts.append(max((cards_of(node) or 0) * replicas, nodes.allocatable_gpus(node)))
    return sum(counts) if counts and all(counts) else None
