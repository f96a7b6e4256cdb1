"""Collects all rules, and runs the part of preflight that needs no cluster."""

import importlib
import pkgutil

from aliquot.deploy import preflight
from aliquot.deploy.preflight.rule import PreflightRule
from aliquot.model.finding import Level
from aliquot.model.problems import Problems
from aliquot.model.spec import Spec
from aliquot.util.wording import did_you_mean

_CALLERS = ("engine", "rules")

RULES = {
    found.id: found
    for module in pkgutil.iter_modules(preflight.__path__)
    if module.name not in _CALLERS
    for found in vars(importlib.import_module(f"{preflight.__name__}.{module.name}")).values()
    if isinstance(found, PreflightRule)
}
"""The rules of every module in this package, in the order of the modules' names and then as written."""


def check_waivers(spec: Spec, problems: Problems) -> None:
    for name in spec.waive:
        if name not in RULES:
            problems.error(f"aliquot_waive.{name}", f"there is no such rule.{did_you_mean(name, RULES)}")
        elif not RULES[name].waivable:
            problems.error(f"aliquot_waive.{name}", "this rule cannot be waived.")


def check_offline(spec: Spec, problems: Problems, *, is_strict: bool = True) -> None:
    """Report what preflight would find without looking at the cluster. Only a certain refusal is an error.

    Without `is_strict`, so is only that of a wholly offline rule. Printing values is how one looks into the others.
    """
    for rule in RULES.values():
        if rule.offline and rule.id not in spec.waive:
            for finding in rule.offline(spec):
                is_error = finding.level is Level.BLOCKER and (is_strict or not rule.reads_cluster)
                report = problems.error if is_error else problems.warn
                pool = f"pool {finding.pool}: " if finding.pool else ""
                report(f"[{rule.id}]", f"{pool}{finding.message}. {finding.next_step}".strip())
