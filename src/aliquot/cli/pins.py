"""`aliquot pins`."""

import json
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import yaml

from aliquot import exit_codes, pins
from aliquot.artifacts.locking import locked_set
from aliquot.artifacts.needs import setting_of
from aliquot.catalog import TITLES
from aliquot.compatibility import DRIVER
from aliquot.errors import InputError
from aliquot.inventory import Inventory
from aliquot.modes import Mode
from aliquot.problems import Problems
from aliquot.spec import COMPONENTS, Spec
from aliquot.trees import Tree
from aliquot.upgrades import chart_defaults
from aliquot.upgrades.comparison import Comparison, Verdict, compare
from aliquot.variables import read_spec
from aliquot.wiring import on_platform
from aliquot.wording import count

_EXIT_CODES = {Verdict.SAFE: exit_codes.OK, Verdict.UNKNOWN: exit_codes.UNKNOWN}
_NAMES = {DRIVER: "Driver", **TITLES}


def run(arguments: Namespace) -> int:
    if arguments.action == "compare":
        return _compare(arguments)
    if arguments.action == "lock":
        return _lock(arguments)
    sets = [
        {
            "name": each.name,
            "description": each.description,
            "versions": {DRIVER: each.driver, **each.charts},
            "modes": each.modes,
        }
        for each in pins.shipped().values()
    ]
    print(json.dumps(sets, indent=2) if arguments.json else "\n".join(_table(sets)))
    return exit_codes.OK


def _table(sets: list[Tree]) -> Iterator[str]:
    columns = (COMPONENTS[0], DRIVER, *COMPONENTS[1:])
    rows = [["Set", *(_NAMES[name] for name in columns)]]
    rows += [[each["name"], *(each["versions"].get(name, "-") for name in columns)] for each in sets]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    yield ""
    yield from (f"{each['name']}  {each['description']}" for each in sets)


def _compare(arguments: Namespace) -> int:
    if bool(arguments.inventory) != bool(arguments.cluster):
        raise InputError("give -i and --cluster together.")
    if not arguments.origin and not arguments.cluster:
        raise InputError("name two pin sets, or one set and a cluster with -i and --cluster.")
    names = [pins.absolute(each) for each in (arguments.origin, arguments.target)]
    inventory = Inventory(arguments.inventory) if arguments.inventory else None
    mode = arguments.mode or (None if inventory else pins.load(str(names[0]), Path()).modes[-1])
    old = _spec(inventory, arguments.cluster, names[0], mode)
    target_mode = Mode(arguments.to_mode or old.mode)
    if target_mode in pins.load(str(names[1]), Path()).modes:
        new = _spec(inventory, arguments.cluster, names[1], target_mode)
        comparison = compare(old, new)
        if arguments.pull:
            comparison = chart_defaults.completed(comparison, old, new)
    else:
        lack = f"{pins.lacks(arguments.target, target_mode)} Choose another mode with --to-mode."
        comparison = Comparison((), (), (), (), (), (), (lack,), ())
    ends = {
        "from": {"pins": old.pins, "mode": old.mode},
        "to": {"pins": arguments.target, "mode": target_mode},
    }
    if arguments.json:
        print(json.dumps({**ends, "verdict": comparison.verdict, **asdict(comparison)}, indent=2))
    else:
        heading = " -> ".join("{pins} ({mode})".format_map(end) for end in ends.values())
        print(f"{heading}: {comparison.verdict.upper()}")
        for title, lines in _sections(comparison).items():
            if lines:
                print(f"\n{title}", *lines, sep="\n  ")
    return _EXIT_CODES.get(comparison.verdict, exit_codes.FINDING)


def _spec(inventory: Inventory | None, cluster: str, pin_set: str | None, mode: str | None) -> Spec:
    """A cluster's Spec under other pins or another mode; with no inventory, that of a plain cluster."""
    changes = {
        name: str(value)
        for name, value in (("aliquot_pins", pin_set), ("aliquot_sharing_mode", mode))
        if value
    }
    if inventory:
        spec, problems = inventory.examine(cluster, changes)
    else:
        problems = Problems("pins")
        spec = read_spec({"aliquot_context": "none", **changes}, Path(), problems)
    if spec is None:
        raise problems.as_error()
    return spec if spec.platform == "auto" else on_platform(spec, spec.platform)


def _sections(comparison: Comparison) -> dict[str, list[str]]:
    def aside(*remarks: str | None) -> str:
        return f" ({'; '.join(filter(None, remarks))})" if any(remarks) else ""

    route = [
        f"{_NAMES[leg.component]}: {leg.how} {' -> '.join(filter(None, leg.versions))}"
        for leg in comparison.route
    ]
    return {
        "Blocked": list(comparison.blockers),
        "Not known": list(comparison.unknowns),
        "Route": route or ([] if comparison.blockers else ["no version changes"]),
        "Not judged, since someone else installs it": [_NAMES[name] for name in comparison.not_judged],
        "Disruption": [f"{each.what} Consent: {each.consent}." for each in comparison.disruption],
        "Changed defaults": [
            f"{_NAMES[each.component]}: {each.key}: {each.before} -> {each.after}{aside(each.remark)}"
            for each in comparison.changed_defaults
        ],
        "Retired values": [
            f"{_NAMES[each.component]}: {each.key}{aside(each.advice, each.set_in and f'YOU SET IT in {each.set_in}')}"
            for each in comparison.retired_values
        ],
        "Known issues": list(comparison.known_issues),
        "Issues left behind": list(comparison.fixed_issues),
    }


def _lock(arguments: Namespace) -> int:
    output: Path = arguments.output
    if output.exists():
        try:
            is_lock = pins.load(str(output.absolute()), Path()).digests is not None
        except InputError:
            is_lock = False
        if not is_lock:
            raise InputError(f"{output} exists and is not a locked pin set. Choose another --output.")
    spec = _spec(Inventory(arguments.inventory), arguments.cluster, pins.absolute(arguments.pins), None)
    document = locked_set(setting_of(spec, arguments.node_os))
    partial = output.with_name(f"{output.name}.partial")
    try:
        partial.write_text(f"---\n{yaml.safe_dump(document, sort_keys=False, width=200)}")
        partial.replace(output)
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}.") from None
    charts, images = map(len, document["digests"].values())
    said = (
        f"Locked {count(charts, 'chart')} and {count(images, 'image')} in {output}. Name it in aliquot_pins."
    )
    print(json.dumps(document, indent=2) if arguments.json else said)
    return exit_codes.OK
