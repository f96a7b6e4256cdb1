"""Finds the GPU Operator's route from one version to another, one release line at a time."""

from aliquot.model.spec import GPU_OPERATOR
from aliquot.upstream.compatibility import KNOWN_VERSIONS, OLDEST_OPERATOR_TO_LEAVE
from aliquot.util import versions


def stops(old: str | None, new: str | None) -> tuple[str, ...]:
    """Return the newest known release of each line between the two versions, in the order of installation."""
    ends = [versions.line(old), versions.line(new)]
    if ends[0] is None or ends[1] is None:
        return ()
    goes_back = versions.below(ends[1], ends[0])
    low, high = (ends[1], ends[0]) if goes_back else (ends[0], ends[1])
    newest = {str(versions.line(each)): each for each in KNOWN_VERSIONS[GPU_OPERATOR]}
    found = [
        each for line, each in newest.items() if versions.below(low, line) and versions.below(line, high)
    ]
    return tuple(reversed(found) if goes_back else found)


def obstacle(old: str | None, new: str | None) -> str | None:
    """Return the reason why no route leads from one version to the other, or None if one does."""
    if versions.line(old) != versions.line(new) and versions.below(old, OLDEST_OPERATOR_TO_LEAVE):
        return f"aliquot knows no route from GPU Operator {old} to {new}"
    return None
