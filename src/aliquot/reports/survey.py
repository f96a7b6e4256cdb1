"""Formats a fleet's survey as a table, and as an inventory to start from."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from aliquot.cluster.installs import Manager, release_of
from aliquot.errors import InputError
from aliquot.model import schema
from aliquot.model.modes import Mode
from aliquot.model.spec import COMPONENTS, GPU_OPERATOR
from aliquot.upstream import pins
from aliquot.upstream.catalog import UPSTREAM
from aliquot.util import versions
from aliquot.util.trees import Tree
from aliquot.util.wording import columns, some

_HEADINGS = (
    *("CLUSTER", "KUBERNETES", "PLATFORM", "GPU OPERATOR", "FRACTIONING", "HAMI ISOLATOR", "KAI"),
    *("MODE", "DRIVER", "FIT FOR NVFRACTIONS"),
)


def table(fleet: Mapping[str, Tree]) -> str:
    """Return the table and its notes. `fleet` holds each cluster's survey, or its `error`."""
    rows = [_HEADINGS, *(_row(name, found) for name, found in fleet.items())]
    notes = [note for name, found in fleet.items() for note in _notes(name, found)]
    return "\n".join([*columns(rows), *([""] if notes else []), *notes])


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
        "gpu_clusters:",
        "  hosts:",
    ]
    for name, found in fleet.items():
        if "error" not in found:
            lines.append(f"    {json.dumps(found['installed_as'] or name)}:")
            lines += [f"      aliquot_{key}: {_literal(value)}" for key, value in _settings(found).items()]
    return "\n".join(lines) + "\n"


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
