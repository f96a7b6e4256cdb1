"""These rules find a running fraction that holds more GPU memory than it may, or whose card does."""

from aliquot.model.finding import Finding, Level
from aliquot.util import objects
from aliquot.why.findings import Stage, rule
from aliquot.why.measured import has_memory_to_measure
from aliquot.why.pod_context import PodContext
from aliquot.why.snapshot import NOT_IN_FILES, PodMemory

_RECREATE = (
    "A cap is set when a container starts. Run `aliquot conform` to check {node}, and create the pod again, "
    "as `aliquot restart-uncapped` does."
)


@rule("over-memory-limit", Stage.PLACED)
def over_limit(context: PodContext) -> Finding | None:
    if not has_memory_to_measure(context.pod, context.stack.mode):
        return None
    memory = _memory(context)
    if memory.unread:
        context.stack.note_unseen(f"the GPU memory that {context.name} holds: {memory.unread}")
    if not memory.over_limit:
        return None
    return Finding(
        "The pod holds more GPU memory than its limit, so nothing caps it, and its neighbours can run out.",
        _RECREATE.format(node=context.node_name),
        details=(f"{memory.over_limit}.",),
    )


@rule("seen-uncapped", Stage.PLACED)
def seen_uncapped(context: PodContext) -> Finding | None:
    memory = _memory(context)
    if memory.record_unread:
        context.stack.note_unseen(f"what earlier runs of the suite found: {memory.record_unread}")
    if memory.over_limit or not memory.seen_uncapped:
        return None
    return Finding(
        "The conformance suite found that the pod's container has no cap, so its neighbours can run out of memory.",
        _RECREATE.format(node=context.node_name),
        details=(f"{memory.seen_uncapped}.",),
    )


@rule("gpu-over-bookings", Stage.PLACED)
def card_over_bookings(context: PodContext) -> Finding | None:
    memory = _memory(context)
    if memory.over_limit or not memory.card_excess:
        return None
    name, suspects = objects.full_name(context.pod), memory.suspects.split()
    if suspects == [name]:
        return Finding(
            "The pod's GPU holds more memory than its bookings allow, and no other fraction there can be the cause.",
            _RECREATE.format(node=context.node_name)
            + " If the excess stays, `nvidia-smi` on the node lists the processes.",
            details=(f"{memory.card_excess}.",),
        )
    is_cleared = bool(suspects) and name not in suspects
    return Finding(
        "The pod's GPU holds more memory than its bookings allow, so the pod may not get its share.",
        f"`nvidia-smi` on {context.node_name} lists the processes. Recreate a fraction that has no cap; other "
        "causes are managed memory, and a process that took the GPU without booking it.",
        Level.WARNING if is_cleared else Level.BLOCKER,
        details=(
            f"{memory.card_excess}.",
            *(
                [f"No figure shows these to be within their limits: {', '.join(suspects)}."]
                if suspects
                else []
            ),
        ),
    )


def _memory(context: PodContext) -> PodMemory:
    lack = NOT_IN_FILES if context.snapshot.is_from_kubectl else "not read"
    return context.snapshot.memory.get(objects.full_name(context.pod), PodMemory(unread=lack))
