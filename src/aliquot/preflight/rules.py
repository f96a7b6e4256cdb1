"""All rules, and the part of preflight that needs no cluster."""

import importlib
import pkgutil

from aliquot import preflight
from aliquot.preflight.rule import Level, Rule
from aliquot.problems import Problems, did_you_mean
from aliquot.spec import Spec

_CALLERS = ("engine", "rules")

RULES = {
    found.id: found
    for module in pkgutil.iter_modules(preflight.__path__)
    if module.name not in _CALLERS
    for found in vars(importlib.import_module(f"{preflight.__name__}.{module.name}")).values()
    if isinstance(found, Rule)
}
"""Those of every module in this package, in the order of the modules' names and then as written."""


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
