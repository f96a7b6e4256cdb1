"""The inventory that points the roles at a rig."""

from typing import Any

import yaml

from tests.rig.settings import ADMISSION_TAINT, NAME, REGISTRY, Files, Settings

QUEUE = "vision"

_QUICK_PROBE = {"initialDelaySeconds": 1, "periodSeconds": 2}
GPU_OPERATOR_VALUES = {
    # The workload is CUDA's sample vectorAdd, whose runtime library needs a real driver.
    "validator": {"cuda": {"env": [{"name": "WITH_WORKLOAD", "value": "false"}]}},
    "driver": {"startupProbe": _QUICK_PROBE},
    # Its readiness probe starts after 45 s, which no value changes, and nothing here reads GPU metrics.
    "dcgmExporter": {"enabled": False},
}

# The controllers belong on a node with no GPU. The rig has none, so they too must tolerate the admission taint.
_TOLERANT = {"tolerations": [ADMISSION_TAINT | {"operator": "Exists"}]}
_ADMISSION = {
    "aliquot_node_admission": True,
    "aliquot_gpu_operator_values": GPU_OPERATOR_VALUES
    | {"operator": _TOLERANT, "node-feature-discovery": {"master": _TOLERANT, "gc": _TOLERANT}},
    "aliquot_kai_scheduler_values": {"global": _TOLERANT},
    "aliquot_hami_isolator_values": {"webhook": _TOLERANT, "tls": {"patch": _TOLERANT}},
}


def queues(settings: Settings) -> list[dict[str, Any]]:
    return [{"name": QUEUE, "gpu": {"quota": settings.gpus}}]


def write(files: Files, settings: Settings) -> None:
    variables: dict[str, Any] = {
        "aliquot_context": "lab",
        "aliquot_kubeconfig": str(files.kubeconfig),
        "aliquot_pins": settings.pins,
        "aliquot_sharing_mode": settings.mode,
        "aliquot_platform": "generic",
        "aliquot_rehearsal": True,
        "aliquot_registry": REGISTRY,
        "aliquot_registry_ca_file": str(files.pki / "ca.crt"),
        "aliquot_helm": str(files.bin / "helm"),
        "aliquot_queues": queues(settings),
        "aliquot_gpu_operator_values": GPU_OPERATOR_VALUES,
    }
    if settings.admission:
        variables |= _ADMISSION
    document = {"gpu_clusters": {"hosts": {NAME: variables}}}
    files.inventory.write_text(yaml.safe_dump(document, sort_keys=False))
