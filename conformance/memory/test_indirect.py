"""Checks that the limit counts the memory that a container holds without a live allocation."""

from aliquot.suite import CheckResult, NodeUnderTest, NotApplicable, Untested, check
from aliquot.suite.gpu.kept_memory import KeptMemory
from aliquot.suite.gpu.limit_proof import DRIFT_MIB, escape, unless_unsupported
from aliquot.suite.guarantees import CAPPING, EnforcementGap
from aliquot.suite.pods.probes import CudaError

FURTHER_CONTEXTS = 2
"""The smallest primary context on record is a T4's, of 102 MiB. Two such are well above DRIFT_MIB."""


@check(
    "memory.further-contexts", "The limit covers a process's further contexts (cuCtxCreate).", modes=CAPPING
)
def test_further_contexts_are_counted(node: NodeUnderTest, result: CheckResult) -> None:
    with node.card() as card, card.a.process() as holder:
        trial = KeptMemory(card, node.spec.mode, holder, result)
        try:
            created = sum(holder.step("context")["created"] for _ in range(FURTHER_CONTEXTS))
        except CudaError as refusal:
            raise Untested.because("no further context could be created", refusal) from None
        if not created:
            raise Untested(f"{card.node}: {holder} had no room for a further context.")
        result.record(contexts=created)

        reached_mib = trial.fill()

        if (cost_mib := trial.first_mib - reached_mib) > DRIFT_MIB:
            result.passed(f"{created} further contexts took {cost_mib:,} MiB of the limit of {card.a}")
            return
        # An enforcer that is not known to miss them fails only if the card shows that they take memory.
        if not node.if_known(EnforcementGap.FURTHER_CONTEXTS):
            trial.fill_neighbour()
            if not trial.end_holder():
                raise NotApplicable(f"further contexts take no memory that can be measured on {card.uuid}")
        seen = (
            f"{card.node}: {card.a} allocated {reached_mib:,} MiB beside {created} further contexts, and "
            f"{trial.first_mib:,} MiB without them; its limit is {trial.limit_mib:,} MiB"
        )
        raise escape(node.spec.mode, card.node, seen, EnforcementGap.FURTHER_CONTEXTS)


@check("memory.pool-cache", "The limit covers the freed memory that a pool keeps.", modes=CAPPING)
def test_what_a_pool_keeps_is_counted(node: NodeUnderTest, result: CheckResult) -> None:
    with node.card() as card, card.a.process() as holder:
        trial = KeptMemory(card, node.spec.mode, holder, result)

        with unless_unsupported(card, " through a pool"):
            kept_mib = holder.step(f"cache-in-pool:mib={trial.first_mib // 2}")["cached_mib"]

        trial.judge(kept_mib, "a pool", EnforcementGap.POOL_CACHE)


@check(
    "memory.fork",
    "The limit covers the memory that a forked worker keeps for its dead parent.",
    modes=CAPPING,
)
def test_what_an_orphaned_worker_keeps_is_counted(node: NodeUnderTest, result: CheckResult) -> None:
    with node.card() as card, card.a.process() as parent:
        trial = KeptMemory(card, node.spec.mode, parent, result)
        kept_mib = parent.step(f"allocate:mib={trial.first_mib // 2}")["held_mib"]

        parent.step("orphan")

        trial.judge(kept_mib, "an orphaned worker", EnforcementGap.ORPHANED_WORKER)
