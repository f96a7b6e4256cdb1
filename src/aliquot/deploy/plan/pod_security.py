"""Plans the Pod Security level of the teams' namespaces.

HamiCore mounts host paths into fraction pods, which only the level `privileged` allows. The old level is noted on
the namespace itself, in the write that raises it, so no failure can lose it.
"""

from collections.abc import Collection, Iterable

from aliquot.deploy.plan.model import MetadataPatch
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import Spec
from aliquot.upstream.object_names import POD_SECURITY_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree

PRIVILEGED = "privileged"
LEVEL_BEFORE = "aliquot.dev/pod-security-before"
CONSENT = "privileged_namespaces"

_UNLABELLED = "unlabelled"
_LEVELS = (PRIVILEGED, "baseline", "restricted")


def needed_by(spec: Spec) -> list[str]:
    """Return the namespaces that must be privileged."""
    teams = sorted({name for queue in spec.queues for name in queue.namespaces})
    return teams if spec.mode is Mode.HAMI_CORE else []


def edits(namespaces: Iterable[Tree], needed: Collection[str]) -> tuple[MetadataPatch, ...]:
    """Return the patches that raise the needed namespaces, and restore every other that aliquot once raised."""
    live = {objects.name(each): each for each in namespaces}
    levels = {name: objects.labels(each).get(POD_SECURITY_LABEL) for name, each in live.items()}
    return (
        *(_raising(name, levels.get(name)) for name in needed if levels.get(name) != PRIVILEGED),
        *(
            _restoring(each)
            for name, each in live.items()
            if name not in needed and LEVEL_BEFORE in objects.annotations(each)
        ),
    )


def is_about_level(edit: MetadataPatch) -> bool:
    """Return whether a patch to a namespace is one of this module's."""
    return LEVEL_BEFORE in edit.metadata.get("annotations", {})


def raises(edit: MetadataPatch) -> bool:
    """Return whether the patch raises a namespace's level, and does not restore it."""
    return is_about_level(edit) and edit.metadata["annotations"][LEVEL_BEFORE] is not None


def _raising(name: str, level: str | None) -> MetadataPatch:
    before = level or _UNLABELLED
    metadata = {"labels": {POD_SECURITY_LABEL: PRIVILEGED}, "annotations": {LEVEL_BEFORE: before}}
    return MetadataPatch(kinds.NAMESPACE, name, metadata, f"Pod Security {before} -> {PRIVILEGED}")


def _restoring(namespace: Tree) -> MetadataPatch:
    metadata: Tree = {"annotations": {LEVEL_BEFORE: None}}
    before, now = (
        objects.annotations(namespace)[LEVEL_BEFORE],
        objects.labels(namespace).get(POD_SECURITY_LABEL),
    )
    if now != PRIVILEGED:
        what = f"Pod Security stays {now or _UNLABELLED}, as someone has set it since"
    else:
        if before not in (*_LEVELS, _UNLABELLED):  # A damaged note must not leave the namespace open.
            before = _LEVELS[-1]
        metadata["labels"] = {POD_SECURITY_LABEL: None if before == _UNLABELLED else before}
        what = f"Pod Security {PRIVILEGED} -> {before}"
    return MetadataPatch(kinds.NAMESPACE, objects.name(namespace), metadata, what)
