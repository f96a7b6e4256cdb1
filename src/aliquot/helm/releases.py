"""Reads and corrects Helm's release records in their Secrets, which is faster and shows more than `helm get`."""

import base64
import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aliquot.errors import ClusterError
from aliquot.kube import Cluster, kinds
from aliquot.util import objects
from aliquot.util.trees import Tree


@dataclass(frozen=True)
class Release:
    """The latest revision of a release."""

    name: str
    namespace: str
    revision: int
    status: str
    chart: str
    version: str
    last_written: datetime
    was_ever_deployed: bool
    values: Tree = field(repr=False)
    manifest: str = field(repr=False)
    hooks: list[Tree] = field(repr=False)
    first_written: datetime
    """When the oldest revision that Helm still keeps was created."""

    @property
    def is_busy(self) -> bool:
        """Return whether a Helm operation is running, or died while it ran."""
        # Source: helm/helm@v4.2.0 pkg/release/common/status.go
        return self.status.startswith("pending-") or self.status == "uninstalling"


def read_release(cluster: Cluster, name: str, namespace: str) -> Release | None:
    """Return a release's latest revision, or None if it is not installed."""
    history = _history(cluster, name, namespace)
    secret = cluster.get(kinds.SECRET, objects.name(history[-1]), namespace) if history else None
    if secret is None or objects.labels(secret).get("status") == "uninstalled":
        return None
    record = _decode(secret)
    return Release(
        name=name,
        namespace=namespace,
        revision=record["version"],
        status=record["info"]["status"],
        chart=record["chart"]["metadata"]["name"],
        version=record["chart"]["metadata"]["version"],
        last_written=_last_written(secret),
        was_ever_deployed=any(
            objects.labels(entry).get("status") in ("deployed", "superseded") for entry in history
        ),
        values=record.get("config") or {},
        manifest=record.get("manifest", ""),
        hooks=record.get("hooks") or [],
        first_written=datetime.fromisoformat(history[0]["metadata"]["creationTimestamp"]),
    )


def earlier_values(cluster: Cluster, release: Release) -> Iterator[Tree]:
    """Yield the values of each revision before this one, newest first. Each costs a request."""
    for entry in reversed(_history(cluster, release.name, release.namespace)):
        is_earlier = int(objects.labels(entry).get("version", 0)) < release.revision
        if is_earlier and (secret := cluster.get(kinds.SECRET, objects.name(entry), release.namespace)):
            yield _decode(secret).get("config") or {}


def next_revision(cluster: Cluster, name: str, namespace: str) -> int:
    """Return the revision that Helm will write next. The records that an uninstall has left count too."""
    history = _history(cluster, name, namespace)
    return int(objects.labels(history[-1])["version"]) + 1 if history else 1


def set_status(cluster: Cluster, release: Release, status: str) -> None:
    """Rewrite the latest revision's status, to close an operation that Helm did not finish."""
    # Source: helm/helm@v4.2.0 pkg/storage/storage.go
    name = f"sh.helm.release.v1.{release.name}.v{release.revision}"
    if (secret := cluster.get(kinds.SECRET, name, release.namespace)) is None:
        return
    record = _decode(secret)
    record["info"] |= {"status": status, "description": "Finished" if status == "deployed" else "Interrupted"}
    secret["metadata"]["labels"]["status"] = status
    packed = base64.b64encode(gzip.compress(json.dumps(record).encode()))
    secret["data"]["release"] = base64.b64encode(packed).decode()
    cluster.replace(secret)


def forget(cluster: Cluster, release: Release) -> None:
    """Drop a release's records and keep its objects, which the next install of that name adopts."""
    drop_history(cluster, release.name, release.namespace)


def drop_history(cluster: Cluster, name: str, namespace: str) -> None:
    """Delete every record of a release name, including those that an uninstall has kept."""
    for entry in _history(cluster, name, namespace):
        cluster.delete(kinds.SECRET, objects.name(entry), namespace, uid=entry["metadata"]["uid"])


def _history(cluster: Cluster, name: str, namespace: str) -> list[Tree]:
    """Return the metadata of a release's Secrets, oldest revision first."""
    # Source: helm/helm@v4.2.0 pkg/storage/driver/secrets.go
    secrets = cluster.list(kinds.SECRET, namespace, labels=f"owner=helm,name={name}", metadata_only=True)
    return sorted(secrets, key=lambda secret: int(objects.labels(secret).get("version", 0)))


def _last_written(secret: Tree) -> datetime:
    modified = objects.labels(secret).get("modifiedAt", "")
    if modified.isdigit():
        return datetime.fromtimestamp(int(modified), UTC)
    return datetime.fromisoformat(secret["metadata"]["creationTimestamp"])


def _decode(secret: Tree) -> Tree:
    try:
        packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        record: Tree = json.loads(gzip.decompress(packed))
    except (KeyError, OSError, ValueError):
        raise ClusterError(f"the Secret {objects.full_name(secret)} is not a readable Helm release") from None
    return record
