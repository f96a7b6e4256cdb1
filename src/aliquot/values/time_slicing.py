"""The device plugin's time-slicing: a profile holds the replica count, and a node selects one by a label."""

import json
import re

import yaml

from aliquot.model.spec import GPU_OPERATOR, Pool, Spec
from aliquot.upstream.node_labels import COUNT_LABEL, GPU_RESOURCE, PRODUCT_LABEL, SHARING_STRATEGY_LABEL
from aliquot.upstream.platforms import PLATFORMS
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

# Source: NVIDIA/k8s-device-plugin@v0.20.0 cmd/config-manager/main.go docs/gpu-feature-discovery/README.md
PROFILE_LABEL = "nvidia.com/device-plugin.config"
REPLICAS_LABEL = "nvidia.com/gpu.replicas"
CHANGING_LABELS = (PROFILE_LABEL, REPLICAS_LABEL, SHARING_STRATEGY_LABEL, PRODUCT_LABEL)
"""The product gains the suffix -SHARED."""

OPERATORS_PROFILES = "aliquot-time-slicing"
"""The ConfigMap in the GPU Operator's release, which so comes and goes with the setting that names it."""
CHARTS_PROFILES = "gpu-pools-time-slicing"
"""The ConfigMap of charts/gpu-pools, for a GPU Operator that someone else installs."""

_PREFIX = "aliquot-time-sliced-"


def profile_of(pool: Pool | None) -> str | None:
    """The count is in our names, since the device plugin follows a changed label but not a changed profile."""
    return (pool.own_profile or f"{_PREFIX}{pool.replicas}") if pool and pool.replicas else None


def is_ours(profile: str | None) -> bool:
    return bool(profile and re.fullmatch(rf"{_PREFIX}\d+", profile))


def selected_by(node: Tree) -> str | None:
    return objects.labels(node).get(PROFILE_LABEL)


def profile_text(replicas: int) -> str:
    resources = [{"name": GPU_RESOURCE, "replicas": replicas}]
    return json.dumps({"version": "v1", "sharing": {"timeSlicing": {"resources": resources}}})


def replicas_in(text: object) -> int | None:
    """The slices of each GPU that a profile offers as nvidia.com/gpu. None if it offers none, or is unreadable."""
    try:
        slicing = dig(yaml.safe_load(str(text)), "sharing.timeSlicing", {})
        entry = next(each for each in slicing["resources"] if each["name"] == GPU_RESOURCE)
        return None if slicing.get("renameByDefault") or entry.get("rename") else int(entry["replicas"])
    except (yaml.YAMLError, KeyError, TypeError, ValueError, StopIteration):
        return None


def cards_of(node: Tree) -> int | None:
    label = objects.labels(node).get(COUNT_LABEL, "")
    return int(label) if label.isdecimal() and int(label) else None


def operator_values(spec: Spec) -> dict[str, object]:
    """Our profiles join those that the user has the chart create. A ConfigMap of the user's is left alone."""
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
    """The label by which Karpenter's provider gives an instance type's number of GPUs."""
    return (pool.karpenter and pool.karpenter.gpu_count_label) or PLATFORMS[platform].gpu_count_label


def lacks_count_label(pool: Pool, platform: str) -> bool:
    return bool(pool.karpenter and len(pool.karpenter.gpu_counts) > 1 and not count_label(pool, platform))
