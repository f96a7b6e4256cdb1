"""Creates, updates and deletes the objects that the stand-in operators own."""

import hashlib
import json
from collections.abc import Iterable

from aliquot_lab.kube.kinds import BY_NAME, Kind
from aliquot_lab.kube.objects import Json, covers, dig, is_deleting, name_of, namespace_of, uid_of
from aliquot_lab.kube.store import for_each
from aliquot_lab.node.container import Container

APPLIED = "aliquot.dev/applied"
PRIVILEGED = {"securityContext": {"privileged": True}}
PROBED = {"readinessProbe": {"httpGet": {"path": "/readyz", "port": 8081}}}


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


async def ensure(operator: Container, wanted: Json) -> None:
    """Apply an object if it is missing, if what is wanted has changed, or if someone has edited it."""
    annotations = wanted["metadata"].get("annotations", {}) | {APPLIED: fingerprint(wanted)}
    wanted = wanted | {"metadata": wanted["metadata"] | {"annotations": annotations}}
    if not covers(live(operator, wanted), wanted):
        await operator.api.apply(wanted)


async def converge(operator: Container, owner: Json, wanted: list[Json], kinds: Iterable[Kind]) -> None:
    """Make ``wanted`` all that ``owner`` owns among ``kinds``."""
    kept = {(obj["kind"], namespace_of(obj), name_of(obj)) for obj in wanted}
    for kind in kinds:
        for obj in owned(operator, owner, kind):
            if (kind.name, namespace_of(obj), name_of(obj)) not in kept and not is_deleting(obj):
                await operator.api.delete(obj)
    await for_each(wanted, lambda obj: ensure(operator, obj))


def live(operator: Container, wanted: Json) -> Json | None:
    return operator.store.get(BY_NAME[wanted["kind"]], name_of(wanted), namespace_of(wanted))


def owned(operator: Container, owner: Json, kind: Kind) -> list[Json]:
    return [obj for obj in operator.store.all(kind) if is_owner(owner, obj)]


def is_owner(owner: Json, obj: Json) -> bool:
    return any(ref["uid"] == uid_of(owner) for ref in obj["metadata"].get("ownerReferences", []))


def count(workload: Json | None, field: str) -> int:
    """Return a number in a workload's status, where the API leaves out zeros."""
    return int(dig(workload, "status", field, default=0))


def host_path(name: str, path: str) -> Json:
    return {"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}}


def env_list(values: dict[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in values.items()]
