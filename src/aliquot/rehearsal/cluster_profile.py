"""This module reads the kinds of node and the settings that a lab needs in order to resemble a real cluster."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from aliquot.cluster import nodes
from aliquot.cluster.facts import Facts
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.errors import ClusterError
from aliquot.model.spec import COMPONENTS, GPU_OPERATOR, Spec
from aliquot.rehearsal.stacks import DeclaredStack
from aliquot.suite import node_eligibility
from aliquot.upstream import karpenter, node_labels, pins
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.platforms import PLATFORMS, image_of
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some
from aliquot.values.compose import values_for
from aliquot.values.wiring import derive, on_platform

MOST_KINDS = 3
"""The lab gets this many of the commonest kinds of node in each pool, and of those with no GPU."""

_CONNECTION_VARIABLES = (
    *("context", "kubeconfig", "cluster_uid", "registry", "registry_ca_file", "pull_secrets", "probe_image"),
    *("helm", "rehearsal", *(f"{name}_ownership" for name in COMPONENTS)),
)
_TRANSIENT_TAINTS = (
    node_labels.STATE_TAINT_PREFIX,
    karpenter.DISRUPTED_TAINT,
    *node_labels.SCALE_DOWN_TAINTS,
)
_OS_IDS = {"amazon_linux": "amzn", "bottlerocket": "bottlerocket", "cos": "cos", "talos": "talos"}
_OS_ID_LABEL, _OS_VERSION_LABEL = node_labels.OS_LABELS
_PRESUMED_TOOLKIT = "1.20.1"


@dataclass(frozen=True)
class ClusterProfile:
    """The model of a cluster: one shape for each kind of node, and notes on where a lab differs from it."""

    shapes: list[Tree]
    platform: str
    node_image: str
    notes: list[str]

    def applied_to(self, stack: DeclaredStack, lab_variables: Tree, pin_file: Path) -> DeclaredStack:
        """Return the stack's settings with the connection variables of the lab.

        No stand-in has the digests of a locked set, so that is written to `pin_file` without them.
        """
        names = {f"aliquot_{name}" for name in _CONNECTION_VARIABLES}
        variables = {name: value for name, value in stack.variables.items() if name not in names}
        variables |= {name: value for name, value in lab_variables.items() if name in names}
        variables |= {"aliquot_platform": self.platform, "aliquot_node_image": self.node_image}
        variables["aliquot_pools"] = [
            {key: value for key, value in pool.items() if key != "karpenter"}
            for pool in variables.get("aliquot_pools") or ()
        ]
        if stack.spec.digests:
            locked = pins.load(stack.spec.pins, stack.base)
            pin_file.write_text(
                json.dumps({"format_version": pins.FORMAT_VERSION, "driver": locked.driver, **locked.charts})
            )
            variables["aliquot_pins"] = str(pin_file)
        return replace(stack, variables=variables)


def read_cluster_profile(spec: Spec, facts: Facts) -> ClusterProfile:
    """Return the cluster's profile. This only reads the cluster."""
    confirm_identity(spec, facts)
    platform = facts.platform if spec.platform == "auto" else spec.platform
    spec = on_platform(spec, platform)
    notes = [
        f"Someone else installs the {TITLES[each.name]} on {spec.name}. In the lab, aliquot did."
        for each in spec.stack
        if not each.managed
    ]
    if PLATFORMS[platform].api_group:
        notes.append(f"The lab cannot be {platform}, and was a generic cluster.")
        platform = "generic"

    usable = [node for node in facts.nodes if not nodes.why_left_out(node)]
    pooled = [node for node in usable if nodes.pool_of(node, spec.pools)]
    known = [node for node in pooled if nodes.card_mib(node)]
    if not known:
        raise ClusterError(
            f"{spec.name} has no Ready GPU node with the label {node_labels.MEMORY_LABEL}, so there is none to make a "
            "lab's after. Run this while one is up, with the GPU Operator on it."
        )
    if unknown := {objects.name(node) for node in pooled} - {objects.name(node) for node in known}:
        notes.append(
            f"These nodes were left out, since they lack the label {node_labels.MEMORY_LABEL}: {some(unknown)}."
        )
    image = (
        Counter(map(image_of, known)).most_common(1)[0][0] if spec.node_image == "auto" else spec.node_image
    )
    operator = values_for(GPU_OPERATOR, spec, derive(spec, image))
    others = [node for node in usable if not (nodes.is_gpu_node(node) or nodes.pool_of(node, spec.pools))]

    shapes: list[Tree] = []
    for pool in [*spec.pools, None]:
        members = [node for node in known if nodes.pool_of(node, spec.pools) is pool] if pool else others
        shape_counts = Counter(
            json.dumps(_shape(node, spec, platform, operator), sort_keys=True) for node in members
        )
        for shape, _ in shape_counts.most_common(MOST_KINDS):
            shapes.append(json.loads(shape) | {"name": f"{'gpu' if pool else 'cpu'}-{len(shapes) + 1}"})
        if pool and len(shape_counts) > MOST_KINDS:
            notes.append(
                f"Of {len(shape_counts)} kinds of node in the pool {pool.name}, the lab had {MOST_KINDS}."
            )
    if any(pool.karpenter for pool in spec.pools):
        notes.append("The lab has no Karpenter, so it got no NodeOverlay.")
    if any("host_toolkit" in shape for shape in shapes):
        notes.append(f"A node does not report its own toolkit's version. The lab's had {_PRESUMED_TOOLKIT}.")
    kinds = sum("gpus" in shape for shape in shapes)
    notes.insert(
        0, f"The lab had {count(kinds, 'GPU node')}, one of each kind, for the {len(known)} of {spec.name}."
    )
    return ClusterProfile(shapes, platform, image, notes)


def _shape(node: Tree, spec: Spec, platform: str, operator: Tree) -> Tree:
    """Return the lab's NodeShape fields for a node. The GPU Operator's values show what its host provides."""
    labels = objects.labels(node)
    # Only the labels that the settings mention: the rest tell like nodes apart, or are the stack's own work.
    selectors = {key for pool in spec.pools for key in pool.selector}
    values = json.dumps([component.values for component in spec.components.values()])
    mentioned = {
        key for key in labels if json.dumps(key) in values and not key.startswith(node_labels.NVIDIA_PREFIX)
    }
    shape: Tree = {
        "labels": {key: value for key, value in labels.items() if key in selectors | mentioned},
        "taints": sorted(
            f"{taint['key']}={taint.get('value', '')}:{taint['effect']}"
            for taint in dig(node, "spec.taints", [])
            if not taint["key"].startswith(_TRANSIENT_TAINTS) and taint["key"] != spec.node_admission_taint
        ),
    }
    if not nodes.pool_of(node, spec.pools):
        return shape
    counted = labels.get(node_labels.COUNT_LABEL, "")
    shape |= {
        "gpus": int(counted) if counted.isdecimal() else max(1, nodes.allocatable_gpus(node)),
        "gpu_model": node_eligibility.model(node).replace("-", " ", 1),
        "gpu_memory_mib": nodes.card_mib(node),
        "os_id": labels.get(_OS_ID_LABEL) or _OS_IDS.get(image_of(node)),
        "os_version": labels.get(_OS_VERSION_LABEL),
        "runtime": dig(node, "status.nodeInfo.containerRuntimeVersion"),
        "runtime_socket": PLATFORMS[platform].cri_socket,
    }
    if dig(operator, "driver.enabled") is False or nodes.has_host_driver(node):
        shape["host_driver"] = labels.get(node_labels.DRIVER_LABEL)
    if dig(operator, "toolkit.enabled") is False:
        shape["host_toolkit"] = _PRESUMED_TOOLKIT
    return {key: value for key, value in shape.items() if value is not None}
