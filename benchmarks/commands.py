"""The commands that need no cluster: `aliquot --help`, and `aliquot validate` on a fleet."""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from aliquot.util.trees import Tree
from benchmarks.measuring import BIN, BenchmarkError, Row, Sample, measure, median

CLUSTERS = 100
TEAMS = ("vision", "speech", "search", "ranking", "robotics", "forecasts")
PLATFORMS = ("eks", "aks", "rke2", "openshift")


def run(folder: Path, repeats: int) -> Iterator[Row]:
    helped = median(measure([BIN / "aliquot", "--help"]) for _ in range(repeats))
    yield _row("`aliquot --help`", helped, 0.3)

    inventory = write_fleet(folder)
    validated = median(_validate(inventory) for _ in range(repeats))
    yield _row(f"`aliquot validate` on {CLUSTERS} clusters", validated, 3)


def _validate(inventory: Path) -> Sample:
    sample = measure([BIN / "aliquot", "validate", "--json", "-i", inventory])
    result = json.loads(sample.output)
    # Each cluster has one dead key in a file of its own, which only a full reading finds.
    warned = [each["cluster"] for each in result["problems"] if each["where"].endswith("admission.cdi")]
    if len(result["clusters"]) != CLUSTERS or warned != result["clusters"]:
        raise BenchmarkError(f"validate read the values of {len(warned)} clusters, not of {CLUSTERS}.")
    return sample


def _row(work: str, sample: Sample, most_seconds: float) -> Row:
    measured = f"{sample.seconds:.2f} s ({sample.cpu_seconds:.2f} s of CPU)"
    return Row(work, measured, f"{most_seconds:g} s", sample.seconds <= most_seconds)


def write_fleet(folder: Path) -> Path:
    """Every cluster has queues, pools and a values file of its own, and shares the rest through its groups."""
    names = {f"{PLATFORMS[n % len(PLATFORMS)]}-{n:03}": n for n in range(CLUSTERS)}
    groups = {each: {"hosts": {name: None for name in names if name.startswith(each)}} for each in PLATFORMS}
    files: dict[str, Tree] = {
        "hosts.yml": {"gpu_clusters": {"children": groups}},
        "group_vars/gpu_clusters.yml": {
            "aliquot_context": "{{ inventory_hostname }}-admin",
            "aliquot_pins": "2026-12",
            "aliquot_sharing_mode": "NvFractions",
            "aliquot_registry": "registry.example.com/mirror",
            "aliquot_pull_secrets": ["mirror"],
            "aliquot_gpu_operator_values_files": ["values/gpu-operator.yaml"],
            "aliquot_kai_scheduler_values_files": ["values/kai-{{ inventory_hostname }}.yaml"],
            "aliquot_queue_files": ["queues/shared.yaml"],
        },
        **{f"group_vars/{each}.yml": {"aliquot_platform": each} for each in PLATFORMS},
        "values/gpu-operator.yaml": {
            operand: {"resources": _resources(1), "env": [{"name": "LOG_LEVEL", "value": "info"}]}
            for operand in ("driver", "toolkit", "devicePlugin", "dcgmExporter", "gfd", "validator")
        },
        "queues/shared.yaml": {
            "kind": "List",
            "items": [_manifest(name) for name in ("batch", "ci", "demos")],
        },
    }
    for name, number in names.items():
        files[f"host_vars/{name}.yml"] = _host(name, number)
        files[f"values/kai-{name}.yaml"] = {
            "admission": {"cdi": True},
            **{service: {"resources": _resources(number + 1)} for service in ("scheduler", "binder")},
        }
    for name, document in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(yaml.safe_dump(document))
    return folder / "hosts.yml"


def _host(name: str, number: int) -> Tree:
    teams = [
        {
            "name": team,
            "parent": "research",
            "namespaces": [team],
            "gpu": {"quota": 1.5 + number, "limit": 8 + number},
            "memory": {"limit": "512Gi"},
        }
        for team in TEAMS
    ]
    pools = [
        {
            "name": pool,
            "kind": kind,
            "selector": {"example.dev/pool": f"{name}-{pool}"},
            "taints": [{"key": f"example.dev/{pool}"}],
        }
        for pool, kind in (("training", "exclusive"), ("shared", "fractional"))
    ]
    return {
        "aliquot_wave": number % 5,
        "aliquot_queues": [{"name": "research", "gpu": {"quota": 1000}}, *teams],
        "aliquot_pools": pools,
    }


def _resources(size: int) -> Tree:
    return {bound: {"cpu": f"{100 * size}m", "memory": f"{128 * size}Mi"} for bound in ("requests", "limits")}


def _manifest(name: str) -> Tree:
    share = {"quota": 0, "limit": -1, "overQuotaWeight": 1}
    return {
        "apiVersion": "scheduling.run.ai/v2",
        "kind": "Queue",
        "metadata": {"name": name},
        "spec": {"resources": {resource: dict(share) for resource in ("gpu", "cpu", "memory")}},
    }
