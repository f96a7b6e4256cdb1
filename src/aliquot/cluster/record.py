"""Reads and writes the record in which aliquot remembers a cluster. It is a ConfigMap on that cluster."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Self

from aliquot.errors import ClusterError
from aliquot.kube import Cluster, kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import SYSTEM_NAMESPACE, Pool, PoolKind, Spec
from aliquot.util.masking import known_secrets, remember

NAME = "aliquot-cluster"
FORMAT_VERSION = 1
_VAULTED_KEYS = "vaulted-keys.json"
"""The keys of the Helm values that have come from Vault, so that a plan that drops one masks its old value."""

_ADMISSION_KEY = "admission.json"
"""It is a key of its own, since aliquot 0.1.0 refuses a record.json that has a field it does not know."""

PoolLayout = tuple[Pool, ...]


def layout_of(pools: Iterable[Pool]) -> PoolLayout:
    """Return the pools with only those fields that say which node is shared in which way."""
    return tuple(Pool(pool.name, pool.kind, dict(pool.selector)) for pool in pools)


@dataclass(frozen=True)
class AdmissionRecord:
    """What site.yml has last declared about admission. An admitter has its own variables, which may be older."""

    taint: str
    layouts: tuple[PoolLayout, ...]
    """The declared pools come last. Those before them may still be in force, as no run has finished the move."""

    @classmethod
    def settled(cls, spec: Spec, stored: "ClusterRecord | None") -> Self | None:
        """Return the record of a cluster that has the declared pools, or None if admission is off."""
        if spec.mode is Mode.DISABLED:  # KAI changes its mode later, and places fractions until then.
            return cls.moving(spec, stored)
        return cls(spec.node_admission_taint, (layout_of(spec.pools),)) if spec.node_admission else None

    @classmethod
    def moving(cls, spec: Spec, stored: "ClusterRecord | None") -> Self | None:
        """Return the record of a cluster on its way to the declared pools. Unknown pools count as fractional."""
        if not spec.node_admission:
            return None
        unknown = ((Pool("default", PoolKind.FRACTIONAL),),)
        former, declared = (
            stored.admission.layouts if stored and stored.admission else unknown,
            layout_of(spec.pools),
        )
        return cls(spec.node_admission_taint, (*(each for each in former if each != declared), declared))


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
    admission: AdmissionRecord | None = None


def read_record(cluster: Cluster) -> ClusterRecord | None:
    stored = cluster.get(kinds.CONFIG_MAP, NAME, SYSTEM_NAMESPACE)
    if stored is None:
        return None
    place = f"ConfigMap {SYSTEM_NAMESPACE}/{NAME}"
    try:
        fields = json.loads(stored["data"]["record.json"])
        if (found := fields.pop("format_version")) != FORMAT_VERSION:
            raise ClusterError(f"{place} has format {found}, written by a newer aliquot. Upgrade aliquot.")
        remember(paths=json.loads(stored["data"].get(_VAULTED_KEYS, "[]")))
        return ClusterRecord(**fields, admission=_read_admission(stored["data"].get(_ADMISSION_KEY)))
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise ClusterError(
            f"{place} is damaged. Restore it, or delete it and adopt the releases again."
        ) from None


def write_record(cluster: Cluster, record: ClusterRecord) -> None:
    fields = {"format_version": FORMAT_VERSION, **asdict(record)}
    del fields["admission"]
    data = {"record.json": json.dumps(fields, indent=2, sort_keys=True)}
    if record.admission:
        layouts = [
            [{"name": pool.name, "kind": pool.kind, "selector": pool.selector} for pool in layout]
            for layout in record.admission.layouts
        ]
        data[_ADMISSION_KEY] = json.dumps({"taint": record.admission.taint, "pools": layouts}, indent=2)
    if paths := known_secrets().paths:
        data[_VAULTED_KEYS] = json.dumps(sorted(paths))
    metadata = {"name": NAME, "namespace": SYSTEM_NAMESPACE}
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})


def _read_admission(text: str | None) -> AdmissionRecord | None:
    if text is None:
        return None
    fields = json.loads(text)
    layouts = tuple(
        tuple(Pool(each["name"], PoolKind(each["kind"]), dict(each["selector"])) for each in layout)
        for layout in fields["pools"]
    )
    return AdmissionRecord(fields["taint"], layouts)
