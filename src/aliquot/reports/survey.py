"""Formats a fleet's survey as a table, and as an inventory to start from."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from aliquot.cluster.installs import Manager, release_of
from aliquot.errors import InputError
from aliquot.inventory.queue_tree import KAI_DEFAULT_QUEUES
from aliquot.model import schema
from aliquot.model.modes import Mode
from aliquot.model.spec import COMPONENTS, GPU_OPERATOR
from aliquot.reports.text import printable
from aliquot.upstream import pins
from aliquot.upstream.catalog import UPSTREAM
from aliquot.util import versions
from aliquot.util.trees import Tree
from aliquot.util.wording import columns, some
from aliquot.values import time_slicing

_HEADINGS = (
    *("CLUSTER", "KUBERNETES", "PLATFORM", "GPU OPERATOR", "FRACTIONING", "HAMI ISOLATOR", "KAI"),
    *("MODE", "DRIVER", "FIT FOR NVFRACTIONS"),
)
_POOL_HEADINGS = ("CLUSTER", "POOL", "KIND", "NODES", "GPUS", "MODEL", "SELECTOR", "TAINTS")
_QUEUE_HEADINGS = ("CLUSTER", "QUEUE", "PARENT", "GPU QUOTA", "GPU LIMIT")


def table(fleet: Mapping[str, Tree]) -> str:
    """Return the tables of clusters, pools and queues. `fleet` holds each cluster's survey, or its `error`."""
    rows = [_HEADINGS, *(_row(name, found) for name, found in fleet.items())]
    notes = [note for name, found in fleet.items() for note in _notes(name, found)]
    blocks = [columns(rows), notes]
    for key, headings, row in (("pools", _POOL_HEADINGS, _pool_row), ("queues", _QUEUE_HEADINGS, _queue_row)):
        if listed := [(name, *row(each)) for name, found in fleet.items() for each in found.get(key, ())]:
            blocks.append(columns([headings, *listed]))
    return printable("\n\n".join("\n".join(block) for block in blocks if block))


def _pool_row(pool: Tree) -> tuple[str, ...]:
    return (
        pool["name"],
        (pool["kind"] or "?") + (f" x{pool['replicas']}" if pool["replicas"] else ""),
        str(pool["nodes"]),
        str(pool["gpus"]),
        some(pool["models"], 2) or "-",
        ",".join(map("=".join, pool["selector"].items())) or "-",
        some(taint["key"] for taint in pool["taints"]) or "-",
    )


def _queue_row(queue: Tree) -> tuple[str, ...]:
    return (queue["name"], queue.get("parent", "-"), str(queue["gpu"]["quota"]), str(queue["gpu"]["limit"]))


def _row(name: str, found: Tree) -> tuple[str, ...]:
    if "error" in found:
        return (name, *["?"] * (len(_HEADINGS) - 1))
    return (
        name,
        found["kubernetes"],
        found["platform"],
        *(" + ".join(map(_cell, found["components"][component])) or "-" for component in COMPONENTS),
        found["mode"] or "-",
        some(found["drivers"], 2) or "-",
        f"{found['nv_fractions_fit']} of {found['gpu_nodes']} nodes",
    )


def _cell(install: Tree) -> str:
    owner = f" {install['owner']}" if install["manager"] == Manager.HELM else ""
    return f"{install['version'] or '?'} ({install['manager']}{owner})"


def _notes(name: str, found: Tree) -> Iterator[str]:
    if "error" in found:
        yield f"{name}: not surveyed: {found['error']}"
        return
    if found["installed_as"] not in (None, name):
        yield f"{name}: aliquot installed this cluster under the name {found['installed_as']}"
    for resource in found.get("not_readable", ()):
        yield f"{name}: this user may not list {resource}, so none is shown"
    for reason, names in found["nv_fractions_unfit"].items():
        yield f"{name}: {some(names)}: {reason}"


def write_inventory(fleet: Mapping[str, Tree], path: Path) -> None:
    """Write the inventory to a new file. Raise InputError if the file exists."""
    try:
        with path.open("x") as file:
            file.write(inventory(fleet))
    except FileExistsError:
        raise InputError(
            f"aliquot_survey_inventory: {path} exists, and is not overwritten. Name a new file."
        ) from None
    except OSError as error:
        raise InputError(f"aliquot_survey_inventory: cannot write {path}: {error.strerror}") from None


def inventory(fleet: Mapping[str, Tree]) -> str:
    """Return an inventory, as YAML, that declares each cluster as it was surveyed."""
    lines = [
        "---",
        "# Each cluster as it was surveyed. What aliquot did not install is only verified: to take over a",
        "# Helm release, remove its ownership line, and site.yml will list what adopting it would change.",
        "# The pools and queues that were found are in comments, since declaring them changes the cluster.",
        "gpu_clusters:",
        "  hosts:",
    ]
    for name, found in fleet.items():
        if "error" not in found:
            lines.append(f"    {json.dumps(found['installed_as'] or name)}:")
            lines += [f"      aliquot_{key}: {_literal(value)}" for key, value in _settings(found).items()]
            lines += [f"      # {line}" for line in _suggestions(found)]
    return "\n".join(lines) + "\n"


def _suggestions(found: Tree) -> Iterator[str]:
    """Yield the lines that would declare the pools and the queues, apart from KAI's two own."""
    queues = [each for each in found.get("queues", ()) if each["name"] not in KAI_DEFAULT_QUEUES]
    pools = [each for each in found.get("pools", ()) if each["kind"]]
    names = _pool_names(pools)
    for variable, entries in (("pools", list(map(_declared_pool, names, pools))), ("queues", queues)):
        yield from [f"aliquot_{variable}:"] * bool(entries)
        yield from (f"  - {_flow(entry)}" for entry in entries)


def _pool_names(pools: list[Tree]) -> list[str]:
    """Return a valid and distinct name for each pool. A label's value may have capitals, dots and underscores."""
    names = [re.sub("[^a-z0-9]+", "-", pool["name"].lower())[:56].strip("-") or "pool" for pool in pools]
    return [f"{name}-{index + 1}" if names.count(name) > 1 else name for index, name in enumerate(names)]


def _declared_pool(name: str, pool: Tree) -> Tree:
    entry = {"name": name} | {key: pool[key] for key in ("kind", "selector", "taints", "replicas")}
    is_own_profile = pool["replicas"] and not time_slicing.is_ours(pool["profile"])
    entry |= {"profile": is_own_profile and pool["profile"], "autoscaled": pool["is_karpenters"]}
    return {key: value for key, value in entry.items() if value}


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    return _literal(value) if isinstance(value, str) else json.dumps(value)


def _literal(text: str) -> str:
    """Return text from a cluster as a YAML scalar that Ansible will not evaluate as a template."""
    return f"!unsafe {json.dumps(text)}" if re.search(r"\{[{%#]", text) else json.dumps(text)


def _settings(found: Tree) -> dict[str, str]:
    live = {name: installs[0] for name, installs in found["components"].items() if installs}
    mode = Mode(found["mode"] or Mode.DISABLED)
    candidates = [each for each in pins.shipped().values() if mode in each.modes]
    pin_set = max(
        reversed(candidates), key=lambda each: sum(_similarity(each, name, live[name]) for name in live)
    )
    settings = {key: found[key] for key in ("context", "kubeconfig") if found[key]}
    settings |= {"cluster_uid": found["uid"], "platform": found["platform"]}
    settings |= {"pins": pin_set.name, "sharing_mode": mode.value}
    if GPU_OPERATOR in live and len(found["drivers"]) == 1 and found["drivers"] != [pin_set.driver]:
        settings["driver_version"] = found["drivers"][0]
    usual = schema.defaults("inventory")
    for name, install in live.items():
        if numbers := versions.parse(install["version"]):
            _, dash, suffix = release_of(install["version"]).partition("+")[0].partition("-")
            release = "{}.{}.{}".format(*numbers) + dash + suffix
            if release != release_of(pin_set.charts.get(name) or ""):
                settings[f"{name}_version"] = UPSTREAM[name].tag(release)
        if install["manager"] != Manager.ALIQUOT:
            settings[f"{name}_ownership"] = "verify"
        is_release = install["manager"] in (Manager.ALIQUOT, Manager.HELM)
        for key, value in (("namespace", install["namespace"]), ("release", is_release and install["owner"])):
            if value and value != usual[f"aliquot_{name}_{key}"]:
                settings[f"{name}_{key}"] = value
    return settings


def _similarity(pin_set: pins.PinSet, component: str, install: Tree) -> int:
    """Return 2 if the set pins the installed version, 1 if it pins that release line, and else 0."""
    pinned, live = pin_set.charts.get(component), install["version"]
    return (versions.parse(pinned) == versions.parse(live)) + (versions.line(pinned) == versions.line(live))
