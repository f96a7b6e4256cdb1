"""Writes and reads the device plugin's time-slicing profiles, of which each node selects one by a label."""

import json
import re
from pathlib import Path

from aliquot.errors import InputError
from aliquot.model.spec import GPU_OPERATOR, Pool, PoolKind, Spec
from aliquot.upstream.chart_values import PLUGIN_SHARING_KINDS
from aliquot.upstream.node_labels import COUNT_LABEL, GPU_RESOURCE, MIG_PREFIX, PROFILE_LABEL
from aliquot.upstream.platforms import PLATFORMS
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.yamlfiles import parse_documents

OPERATORS_PROFILES = "aliquot-time-slicing"
"""This ConfigMap is in the GPU Operator's release, so it comes and goes with the setting that names it."""
CHARTS_PROFILES = "gpu-pools-time-slicing"
"""The ConfigMap of charts/gpu-pools, for a GPU Operator that someone else installs."""

# A name ends in its replica count, since the device plugin follows a changed label but not a changed profile.
_PREFIX = "aliquot-time-sliced-"


def profile_of(pool: Pool | None) -> str | None:
    """Return the name of a time-sliced pool's profile, or None for any other pool."""
    return (pool.own_profile or f"{_PREFIX}{pool.replicas}") if pool and pool.replicas else None


def is_ours(profile: str | None) -> bool:
    """Return whether a profile has a name that aliquot gives."""
    return bool(profile and re.fullmatch(rf"{_PREFIX}\d+", profile))


def selected_by(node: Tree) -> str | None:
    """Return the name of the profile that the node's label selects."""
    return objects.labels(node).get(PROFILE_LABEL)


def profile_text(replicas: int) -> str:
    """Return the device plugin's configuration that offers each GPU as this many slices."""
    resources = [{"name": GPU_RESOURCE, "replicas": replicas}]
    return json.dumps({"version": "v1", "sharing": {"timeSlicing": {"resources": resources}}})


def replicas_in(text: object) -> int | None:
    """Return the slices of each GPU that a profile offers as nvidia.com/gpu, or None if none or unreadable."""
    try:
        (profile,) = parse_documents(str(text), Path("profile"))
        slicing = dig(profile, "sharing.timeSlicing", {})
        entry = next(each for each in slicing["resources"] if each["name"] == GPU_RESOURCE)
        return None if slicing.get("renameByDefault") or entry.get("rename") else int(entry["replicas"])
    except (InputError, KeyError, TypeError, ValueError, OverflowError, StopIteration):
        return None


def sharing_default(operator_values: Tree) -> str | None:
    """Return the name of the profile that a node without a label gets, if the values show that it shares GPUs."""
    default, data = (dig(operator_values, f"devicePlugin.config.{key}") for key in ("default", "data"))
    text = data.get(str(default)) if isinstance(data, dict) else None
    shares = default and re.search(r"(?m)^[^#\n]*replicas", str(text)) and not _shares_only_mig(str(text))
    return str(default) if shares else None


def _shares_only_mig(text: str) -> bool:
    try:
        (profile,) = parse_documents(text, Path("profile"))
        names = [
            each["name"] for kind in PLUGIN_SHARING_KINDS for each in dig(profile, f"{kind}.resources", [])
        ]
        return bool(names) and all(str(name).startswith(MIG_PREFIX) for name in names)
    except (InputError, KeyError, TypeError, ValueError):
        return False


def pools_on_the_default(spec: Spec, kind: PoolKind) -> list[str]:
    """Return the names of the pools of a kind whose nodes are not known to select a profile."""
    return [pool.name for pool in spec.pools if pool.kind is kind and PROFILE_LABEL not in pool.selector]


def cards_of(node: Tree) -> int | None:
    """Return the node's number of physical GPUs, or None if no label gives it."""
    label = objects.labels(node).get(COUNT_LABEL, "")
    return int(label) if label.isdecimal() and int(label) else None


def operator_values(spec: Spec) -> dict[str, object]:
    """Return the GPU Operator's values that add aliquot's profiles, unless the user has a ConfigMap of their own."""
    ours = {
        profile_of(pool): profile_text(pool.replicas)
        for pool in spec.pools
        if pool.replicas and not pool.own_profile
    }
    theirs = dig(spec.components[GPU_OPERATOR].values, "devicePlugin.config", {})
    if not ours or (dig(theirs, "name") and not dig(theirs, "create")):
        return {}
    return {"devicePlugin.config": {"create": True, "name": OPERATORS_PROFILES, "data": ours}}


def count_label(pool: Pool, platform: str) -> str | None:
    """Return the label by which Karpenter's provider gives an instance type's number of GPUs."""
    return (pool.karpenter and pool.karpenter.gpu_count_label) or PLATFORMS[platform].gpu_count_label


def lacks_count_label(pool: Pool, platform: str) -> bool:
    """Return whether the pool has several GPU counts and no label that tells its nodes apart."""
    return bool(pool.karpenter and len(pool.karpenter.gpu_counts) > 1 and not count_label(pool, platform))
