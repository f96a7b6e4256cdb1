"""Surveys a cluster. It reads no Secret, so a read-only user will do."""

from collections import defaultdict
from dataclasses import asdict

from aliquot.cluster import fitness, nodes
from aliquot.cluster.facts import Facts
from aliquot.upstream.node_labels import DEPLOY_DRIVER_LABEL, DRIVER_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree


def survey(facts: Facts) -> Tree:
    """Return what runs on the cluster, who manages it, and which nodes are fit for NvFractions."""
    gpu_nodes = [node for node in facts.nodes if nodes.is_gpu_node(node)]
    unfit = defaultdict(list)
    for node in gpu_nodes:
        for reason in _against_nv_fractions(node):
            unfit[reason].append(objects.name(node))
    drivers = {objects.labels(node).get(DRIVER_LABEL) for node in gpu_nodes}
    return {
        "uid": facts.uid,
        "kubernetes": facts.kubernetes,
        "platform": facts.platform,
        "mode": facts.mode and facts.mode.value,
        "installed_as": facts.record and facts.record.name,
        "components": {
            name: [asdict(install) | {"manager": install.manager.value} for install in installs]
            for name, installs in facts.installs.items()
        },
        "drivers": sorted(filter(None, drivers)),
        "gpu_nodes": len(gpu_nodes),
        "nv_fractions_fit": len(gpu_nodes) - len({name for names in unfit.values() for name in names}),
        "nv_fractions_unfit": dict(unfit),
    }


def _against_nv_fractions(node: Tree) -> list[str]:
    driver = fitness.driver_fault(node)
    if DRIVER_LABEL not in objects.labels(node):
        driver = "its driver's version is not known"
    elif driver and objects.labels(node).get(DEPLOY_DRIVER_LABEL) == "true":
        driver += ", which the GPU Operator can change"
    reasons = nodes.why_left_out(node), driver, fitness.nri_fault(node), fitness.overbooking_fault(node)
    return list(filter(None, reasons))
