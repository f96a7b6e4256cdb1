"""All rules, and the part of preflight that needs no cluster."""

from aliquot.preflight import (
    access,
    charts,
    digests,
    hosts,
    ownership,
    pools,
    rehearsals,
    releases,
    teams,
    upgrades,
)
from aliquot.preflight.rule import RULES, Level
from aliquot.problems import Problems, did_you_mean
from aliquot.spec import Spec

__all__ = [
    "RULES",
    "access",
    "charts",
    "check_offline",
    "check_waivers",
    "digests",
    "hosts",
    "ownership",
    "pools",
    "rehearsals",
    "releases",
    "teams",
    "upgrades",
]


def check_waivers(spec: Spec, problems: Problems) -> None:
    for name in spec.waive:
        if name not in RULES:
            problems.error(f"aliquot_waive.{name}", f"there is no such rule.{did_you_mean(name, RULES)}")
        elif not RULES[name].waivable:
            problems.error(f"aliquot_waive.{name}", "this rule cannot be waived.")


def check_offline(spec: Spec, problems: Problems) -> None:
    """Report what preflight is certain to find."""
    for rule in RULES.values():
        if rule.offline and rule.id not in spec.waive:
            for finding in rule.offline(spec):
                report = problems.error if finding.level is Level.BLOCKER else problems.warn
                report(f"[{rule.id}]", f"{finding.message}. {finding.fix}".strip())
