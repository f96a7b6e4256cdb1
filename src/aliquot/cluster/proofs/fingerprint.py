"""Takes the fingerprint of a node: the things whose change makes an earlier proof of its memory cap worthless."""

import zlib
from collections import defaultdict
from collections.abc import Iterable

from aliquot.cluster import pods
from aliquot.cluster.proofs.entries import Fingerprint
from aliquot.model.modes import Mode
from aliquot.upstream import node_labels
from aliquot.upstream.object_names import FRACTIOND, LIBSYNC, MPSD, OPERAND_DAEMON_SETS
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

ENFORCER_DAEMONS = {Mode.NV_FRACTIONS: (FRACTIOND, MPSD), Mode.HAMI_CORE: (LIBSYNC,)}
(_DRIVER, _), (_TOOLKIT, _), (_DEVICE_PLUGIN, _) = OPERAND_DAEMON_SETS
_POLICY_SECTIONS = {_TOOLKIT: "toolkit", _DEVICE_PLUGIN: "devicePlugin"}

_Daemons = dict[str, set[str]]
"""The images that run on one node, by the name of their DaemonSet."""


def take_fingerprints(
    nodes: Iterable[Tree], cluster_pods: Iterable[Tree], mode: Mode, cluster_policy: Tree | None
) -> dict[str, Fingerprint]:
    """Return each node's fingerprint by its UID. Versions come from the pods that run there, not from templates."""
    daemons: dict[str, _Daemons] = defaultdict(lambda: defaultdict(set))
    for pod in cluster_pods:
        owner = pods.controller(pod)
        if owner and owner["kind"] == "DaemonSet" and dig(pod, "status.phase") == "Running":
            images = (each.get("image", "") for each in objects.containers(pod))
            daemons[dig(pod, "spec.nodeName", "")][owner["name"]].update(images)
    return {
        node["metadata"]["uid"]: _fingerprint(node, daemons[objects.name(node)], mode, cluster_policy)
        for node in nodes
    }


def daemon_fields(pod: Tree) -> Tree | None:
    """Return the fields of a pod that `take_fingerprints` reads, or None if it is part of no fingerprint."""
    owner = pods.controller(pod)
    if not owner or owner["kind"] != "DaemonSet":
        return None
    name = owner["name"]
    if "nvidia" not in name and not any(name.endswith(daemons) for daemons in ENFORCER_DAEMONS.values()):
        return None
    images = [{"image": each.get("image", "")} for each in objects.containers(pod)]
    return {
        "metadata": {"ownerReferences": [{"kind": "DaemonSet", "name": name, "controller": True}]},
        "spec": {"nodeName": dig(pod, "spec.nodeName"), "containers": images},
        "status": {"phase": dig(pod, "status.phase")},
    }


def mismatch(then: Fingerprint, now: Fingerprint, *, is_strict: bool = True) -> str | None:
    """Return how a node differs from when it was proved, or None if it does not.

    A part that could not be read then may have changed unseen, so it matches only if `is_strict` is off.
    """
    for part, value in now.items():
        if then.get(part) is None:
            if is_strict:
                return f"its {part} could not be read when it was proved"
        elif value is None:
            return f"its {part} cannot be read now"
        elif value != then[part]:
            return f"its {part} has changed from {then[part]} to {value}"
    return None if now else "its fingerprint cannot be read now"


def _fingerprint(node: Tree, daemons: _Daemons, mode: Mode, cluster_policy: Tree | None) -> Fingerprint:
    labels, info = objects.labels(node), dig(node, "status.nodeInfo", {})

    def running(word: str) -> str | None:
        # NVIDIA's charts and the clouds' add-ons name their DaemonSets differently, but all with these two words.
        return _version(images for name, images in daemons.items() if "nvidia" in name and word in name)

    def operand(word: str) -> str | None:
        is_operators = (
            cluster_policy is not None
            and dig(cluster_policy, f"spec.{_POLICY_SECTIONS[word]}.enabled", True)
            and labels.get(node_labels.DEPLOY_PREFIX + word, "true") == "true"
        )
        # The API does not show the version of a program that the node's image brings.
        of_host = f"the host's, on {info.get('osImage')} with {info.get('containerRuntimeVersion')}"
        return running(word) or (None if is_operators else of_host)

    enforcer = [
        _version(images for name, images in daemons.items() if name.rpartition("-")[2] == daemon)
        for daemon in ENFORCER_DAEMONS.get(mode, ())
    ]
    return {
        "boot id": info.get("bootID") or None,
        "sharing mode": mode.value,
        "driver": ", ".join(filter(None, [labels.get(node_labels.DRIVER_LABEL), running(_DRIVER)])) or None,
        "toolkit": operand(_TOOLKIT),
        "device plugin": operand(_DEVICE_PLUGIN),
        "enforcer": ", ".join(filter(None, enforcer)) if enforcer and all(enforcer) else None,
    }


def _version(image_sets: Iterable[set[str]]) -> str | None:
    """Return the images' tags, with a checksum that also tells repositories and digests apart."""
    if not (images := sorted(set().union(*image_sets))):
        return None
    tags = "+".join(sorted({objects.image_tag(image) or "untagged" for image in images}))
    return f"{tags[:40]}#{zlib.crc32(' '.join(images).encode()):08x}"
