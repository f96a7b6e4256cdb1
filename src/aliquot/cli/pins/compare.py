"""`aliquot pins compare` judges the way from one pin set to another."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from aliquot.cli.output import print_result
from aliquot.errors import InputError
from aliquot.inventory.loader import Inventory
from aliquot.inventory.variables import spec_of
from aliquot.model import exit_codes
from aliquot.model.modes import Mode
from aliquot.model.spec import Spec
from aliquot.upgrades import chart_defaults
from aliquot.upgrades.comparison import Comparison, UpgradeVerdict, compare
from aliquot.upstream import pins
from aliquot.upstream.compatibility import PIN_TITLES
from aliquot.values.wiring import on_declared_platform

_EXIT_CODES = {UpgradeVerdict.SAFE: exit_codes.OK, UpgradeVerdict.UNKNOWN: exit_codes.UNKNOWN}


def run(arguments: Namespace) -> int:
    if arguments.inventory and not arguments.cluster:
        raise InputError("-i needs --cluster NAME.")
    if not arguments.origin and not arguments.cluster:
        raise InputError("name two pin sets, or one set and a cluster with --cluster.")
    names = [each and pins.absolute(each) for each in (arguments.origin, arguments.target)]
    inventory = Inventory(arguments.inventory) if arguments.cluster else None
    mode = arguments.mode or (None if inventory else pins.load(names[0], Path()).modes[-1])
    old = _spec(inventory, arguments.cluster, names[0], mode)
    target_mode = Mode(arguments.to_mode or old.mode)
    if target_mode in pins.load(names[1], Path()).modes:
        new = _spec(inventory, arguments.cluster, names[1], target_mode)
        comparison = compare(old, new)
        if arguments.pull:
            comparison = chart_defaults.completed(comparison, old, new)
    else:
        lack = f"{pins.missing_enforcer_message(arguments.target, target_mode)} Choose another mode with --to-mode."
        comparison = Comparison(blockers=(lack,))
    ends = {
        "from": {"pins": old.pins, "mode": old.mode},
        "to": {"pins": arguments.target, "mode": target_mode},
    }
    heading = " -> ".join("{pins} ({mode})".format_map(end) for end in ends.values())
    sections = ["\n  ".join([title, *lines]) for title, lines in _sections(comparison).items() if lines]
    text = "\n\n".join([f"{heading}: {comparison.verdict.upper()}", *sections])
    print_result(arguments, {**ends, "verdict": comparison.verdict, **asdict(comparison)}, text)
    return _EXIT_CODES.get(comparison.verdict, exit_codes.FINDING)


def _spec(inventory: Inventory | None, cluster: str, pin_set: str | None, mode: str | None) -> Spec:
    """Return a cluster's Spec under other pins or another mode, or with no inventory that of a plain cluster."""
    given = {"aliquot_pins": pin_set, "aliquot_sharing_mode": mode}
    changes = {name: str(value) for name, value in given.items() if value}
    if inventory:
        return on_declared_platform(inventory.spec(cluster, changes))
    return spec_of("pins", {"aliquot_context": "none", **changes}, Path())


def _sections(comparison: Comparison) -> dict[str, list[str]]:
    def in_brackets(*remarks: str | None) -> str:
        return f" ({'; '.join(filter(None, remarks))})" if any(remarks) else ""

    route = [
        f"{PIN_TITLES[leg.component]}: {leg.how} {' -> '.join(filter(None, leg.versions))}"
        for leg in comparison.route
    ]
    return {
        "Blocked": list(comparison.blockers),
        "Not known": list(comparison.unknowns),
        "Route": route or ([] if comparison.blockers else ["no version changes"]),
        "Not compared, since someone else installs it": [PIN_TITLES[name] for name in comparison.not_judged],
        "Overridden by your values": list(comparison.overrides),
        "Disruption": [f"{each.what} Consent: {each.consent}." for each in comparison.disruption],
        "Changed defaults": [
            f"{PIN_TITLES[each.component]}: {each.key}: {each.before} -> {each.after}{in_brackets(each.remark)}"
            for each in comparison.changed_defaults
        ],
        "Retired values": [
            f"{PIN_TITLES[each.component]}: {each.key}"
            + in_brackets(each.advice, each.set_in and f"YOU SET IT in {each.set_in}")
            for each in comparison.retired_values
        ],
        "Known issues": list(comparison.known_issues),
        "Issues that no longer apply": list(comparison.fixed_issues),
    }
