"""Reads and writes the record in which aliquot remembers a cluster. It is a ConfigMap on that cluster."""

import json
from dataclasses import asdict, dataclass, field

from aliquot.errors import ClusterError
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import SYSTEM_NAMESPACE

NAME = "aliquot-cluster"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class ClusterRecord:
    name: str
    """The inventory host. A run under another name is refused."""
    releases: dict[str, str] = field(default_factory=dict)
    """The Helm releases that aliquot manages, as namespace/name by component."""
    node_image: str | None = None
    """The GPU nodes' image when last seen, for the times when a pool has scaled to zero."""
    spent_consent: dict[str, str] = field(default_factory=dict)
    """For each key of `aliquot_allow`, the last change that it approved."""


def read_record(cluster: Cluster) -> ClusterRecord | None:
    stored = cluster.get(kinds.CONFIG_MAP, NAME, SYSTEM_NAMESPACE)
    if stored is None:
        return None
    place = f"ConfigMap {SYSTEM_NAMESPACE}/{NAME}"
    try:
        fields = json.loads(stored["data"]["record.json"])
        if (found := fields.pop("format_version")) != FORMAT_VERSION:
            raise ClusterError(f"{place} has format {found}, written by a newer aliquot. Upgrade aliquot.")
        return ClusterRecord(**fields)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ClusterError(
            f"{place} is damaged. Restore it, or delete it and adopt the releases again."
        ) from None


def write_record(cluster: Cluster, record: ClusterRecord) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **asdict(record)}, indent=2, sort_keys=True)
    metadata = {"name": NAME, "namespace": SYSTEM_NAMESPACE}
    cluster.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"record.json": text}}
    )
