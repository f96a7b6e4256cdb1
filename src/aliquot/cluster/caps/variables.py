"""Works out the variables of a container that bear on its cap, as the kubelet would set them."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from aliquot.upstream import device_access
from aliquot.upstream.pod_keys import HAMI_LIMIT, VISIBLE_DEVICES
from aliquot.util.trees import Tree, dig

Place = tuple[str, str]
"""A namespace and a name."""
ConfigMaps = Mapping[Place, Tree | None]
"""The ConfigMaps that were read, with None for one that does not exist. One that is left out was not read."""

DEVICE_LIMIT = re.compile(rf"{HAMI_LIMIT}_(0|[1-9]\d?)")
"""HAMi-core prefers such a variable to the common one, for the GPU with that index."""
WATCHED = re.compile(
    "|".join(
        (
            *(VISIBLE_DEVICES, HAMI_LIMIT, DEVICE_LIMIT.pattern),
            *(device_access.HAMI_REDIRECT, device_access.HAMI_ACCOUNTS_FILE, device_access.LOADER_PRELOAD),
        )
    )
)
"""The names of all variables that the judgement reads."""


class Variable(NamedTuple):
    """A variable that a container's spec sets."""

    value: str | None
    """It is None if the value cannot be known from what was read."""
    config_map: str | None = None
    """The name of the ConfigMap that it comes from, if it does."""


def resolve(pod: Tree, container: Tree, config_maps: ConfigMaps) -> dict[str, Variable]:
    """Return the watched variables that the container's spec sets. A later entry wins, and `env` over `envFrom`."""
    namespace, found = dig(pod, "metadata.namespace", ""), {}
    for source in container.get("envFrom") or ():
        if name := dig(source, "configMapRef.name"):
            for key, value in dig(config_maps.get((namespace, name)), "data", {}).items():
                if WATCHED.fullmatch(prefixed := source.get("prefix", "") + key):
                    found[prefixed] = Variable(value, name)
    for entry in container.get("env") or ():
        if not WATCHED.fullmatch(entry["name"]):
            continue
        if reference := dig(entry, "valueFrom.configMapKeyRef"):
            place = namespace, reference.get("name", "")
            value = dig(config_maps.get(place), "data", {}).get(reference.get("key"))
            # The kubelet leaves out an optional variable whose key is missing.
            if value is not None or place not in config_maps or not reference.get("optional"):
                found[entry["name"]] = Variable(value, place[1])
        else:
            found[entry["name"]] = Variable(_direct_value(pod, entry))
    return found


def may_be_watched(key: str) -> bool:
    """Return whether a ConfigMap's key is a watched variable, or becomes one under a prefix such as `NVIDIA_`."""
    prefixes = ("", *(f"{name.partition('_')[0]}_" for name in (VISIBLE_DEVICES, HAMI_LIMIT)))
    return any(WATCHED.fullmatch(prefix + key) for prefix in prefixes)


def config_map_names(container: Tree) -> Iterator[str]:
    """Yield the names of the ConfigMaps from which the container may take a watched variable."""
    for source in container.get("envFrom") or ():
        if name := dig(source, "configMapRef.name"):
            yield name
    for entry in container.get("env") or ():
        if WATCHED.fullmatch(entry["name"]) and (name := dig(entry, "valueFrom.configMapKeyRef.name")):
            yield name


def _direct_value(pod: Tree, entry: Tree) -> str | None:
    """Return a value that is in the pod itself, or None for one from a Secret or from other variables."""
    if "valueFrom" not in entry:
        value: str = entry.get("value", "")
        return None if "$(" in value else value
    path = dig(entry, "valueFrom.fieldRef.fieldPath", "")
    if field := re.fullmatch(r"metadata\.(labels|annotations)\['(.+)'\]", path):
        written: str | None = dig(pod, f"metadata.{field[1]}", {}).get(field[2])
        return written
    return None
