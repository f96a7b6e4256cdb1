"""Compares two versions of one cluster's Spec."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from aliquot.deploy.plan import consequences
from aliquot.deploy.preflight.rules import RULES
from aliquot.model.finding import Level
from aliquot.model.spec import COMPONENTS, GPU_OPERATOR, KAI_SCHEDULER, Spec
from aliquot.upgrades import history
from aliquot.upstream import compatibility, route
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.compatibility import DRIVER
from aliquot.util import versions
from aliquot.util.trees import has
from aliquot.values.wiring import derive


class UpgradeVerdict(StrEnum):
    """The overall result of a Comparison."""

    SAFE = "safe"
    DISRUPTIVE = "disruptive"
    BLOCKED = "blocked"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class UpgradePath:
    """The versions that one component goes through."""

    component: str
    versions: tuple[str | None, ...]
    """They go from first to last, with None where the component is not installed."""
    how: str


@dataclass(frozen=True)
class ChangedDefault:
    """A default of a chart that differs between the two versions."""

    component: str
    key: str
    before: str
    after: str
    remark: str = ""


@dataclass(frozen=True)
class RetiredValue:
    """A Helm value that the new chart no longer reads."""

    component: str
    key: str
    set_in: str | None
    """The file or variable in which the user sets it."""
    advice: str = ""


@dataclass(frozen=True)
class ExpectedDisruption:
    """A disruption that the change would cause, and the consent that it needs."""

    consent: str
    """Its key in `aliquot_allow`."""
    what: str


@dataclass(frozen=True)
class Comparison:
    """The route between two Specs, what changes on the way, and what blocks it."""

    route: tuple[UpgradePath, ...] = ()
    changed_defaults: tuple[ChangedDefault, ...] = ()
    retired_values: tuple[RetiredValue, ...] = ()
    known_issues: tuple[str, ...] = ()
    fixed_issues: tuple[str, ...] = ()
    disruption: tuple[ExpectedDisruption, ...] = ()
    blockers: tuple[str, ...] = ()
    unknowns: tuple[str, ...] = ()
    not_judged: tuple[str, ...] = ()
    """The components that aliquot only verifies."""
    overrides: tuple[str, ...] = ()
    """The user's Helm values that keep a version from following the new pins."""

    @property
    def verdict(self) -> UpgradeVerdict:
        if self.blockers:
            return UpgradeVerdict.BLOCKED
        if self.unknowns or any(value.set_in for value in self.retired_values):
            return UpgradeVerdict.UNKNOWN
        return UpgradeVerdict.DISRUPTIVE if self.disruption else UpgradeVerdict.SAFE


def compare(old: Spec, new: Spec) -> Comparison:
    """Return what a change from the old Spec to the new one involves, as far as the pin sets tell."""
    before, after = versions_of(old), versions_of(new)
    issues_before, issues_after = (_findings(spec, "known-bad-version", Level.WARNING) for spec in (old, new))
    hazards = compatibility.hazards_between(before, after, new.components[GPU_OPERATOR].values)
    return Comparison(
        route=tuple(_route(before, after)),
        changed_defaults=tuple(_changed_defaults(before, after)),
        retired_values=tuple(
            retired_value(new, entry.component, entry.key, entry.advice)
            for entry in compatibility.RETIRED
            if versions.below(before.get(entry.component), entry.since)
            and versions.crosses(entry.since, before[entry.component], after.get(entry.component))
        ),
        known_issues=(*issues_after, *(f"{hazard}." for hazard in hazards)),
        fixed_issues=tuple(issue for issue in issues_before if issue not in issues_after),
        disruption=tuple(_disruption(old, new, before, after)),
        blockers=tuple(_blockers(new, before, after)),
        unknowns=tuple(_unknowns(before, after)),
        overrides=tuple(_findings(new, "pin-override", Level.WARNING)),
        not_judged=tuple(component.name for component in new.stack if not component.managed),
    )


def versions_of(spec: Spec) -> dict[str, str | None]:
    """Return the versions that site.yml would put on the cluster, by component, the driver's included."""
    found = {component.name: component.version for component in spec.stack if component.managed}
    if derive(spec, spec.assumed_node_image).installs_driver(spec):
        found[DRIVER] = spec.driver_version
    return found


def retired_value(spec: Spec, component: str, key: str, advice: str = "") -> RetiredValue:
    """Return a RetiredValue that says where the user sets this key, if anywhere."""
    own = spec.components[component]
    return RetiredValue(component, key, own.source_of(key) if has(own.values, key) else None, advice)


_Versions = dict[str, str | None]
_ORDER = (GPU_OPERATOR, DRIVER, *COMPONENTS[1:])


def _route(before: _Versions, after: _Versions) -> Iterator[UpgradePath]:
    for name in sorted(_ORDER, key=lambda each: each not in after):  # the old enforcer goes last
        old, new = before.get(name), after.get(name)
        if old == new:
            continue
        if old is None or new is None:
            how = "install" if new else "remove"
        elif versions.below(new, old):
            how = "uninstall and install" if name == KAI_SCHEDULER else "downgrade"
        else:
            how = "upgrade"
        yield UpgradePath(name, (old, *(route.stops(old, new) if name == GPU_OPERATOR else ()), new), how)


def _changed_defaults(before: _Versions, after: _Versions) -> Iterator[ChangedDefault]:
    crossed: dict[tuple[str, str], list[history.DefaultChange]] = {}
    for entry in history.DEFAULTS:
        if versions.crosses(entry.since, before.get(entry.component), after.get(entry.component)):
            crossed.setdefault((entry.component, entry.key), []).append(entry)
    for (component, key), entries in crossed.items():
        early, late = entries[0].before, entries[-1].after
        goes_back = versions.below(after[component], str(before[component]))
        yield ChangedDefault(
            component, key, *((late, early) if goes_back else (early, late)), entries[0].remark
        )


def _disruption(old: Spec, new: Spec, before: _Versions, after: _Versions) -> Iterator[ExpectedDisruption]:
    if DRIVER in after and any(before.get(name) != after[name] for name in (GPU_OPERATOR, DRIVER)):
        rounds = 1 + len(route.stops(before.get(GPU_OPERATOR), after[GPU_OPERATOR]))
        again = f", {rounds} times over" if rounds > 1 else ""
        reason, is_certain = f"Its version goes from {before.get(DRIVER)} to {after[DRIVER]}.", True
        if before.get(DRIVER) == after[DRIVER]:
            reason, is_certain = consequences.same_driver_restart(
                new.driver_version, before.get(GPU_OPERATOR), after[GPU_OPERATOR]
            )
        what = "restarts, and GPU pods are evicted," if is_certain else "may restart,"
        yield ExpectedDisruption("driver_restart", f"The driver {what} node by node{again}. {reason}")
    enforcer = new.mode.enforcer
    if enforcer and enforcer in before and before[enforcer] != after.get(enforcer):
        what = consequences.WHILE_AN_ENFORCER_CHANGES[enforcer]
        yield ExpectedDisruption("enforcer_restart", f"The {TITLES[enforcer]} changes: {what}.")
    if versions.below(after.get(KAI_SCHEDULER), before.get(KAI_SCHEDULER) or ""):
        yield ExpectedDisruption(
            "kai_downgrade", f"KAI is uninstalled and installed: {consequences.WHILE_KAI_IS_AWAY}."
        )
    if old.mode is not new.mode:
        what = consequences.AFTER_A_MODE_CHANGE[new.mode]
        yield ExpectedDisruption(
            "mode_change", f"The mode changes to {new.mode}. If fraction pods exist, {what}."
        )


def _blockers(new: Spec, before: _Versions, after: _Versions) -> Iterator[str]:
    if obstacle := route.obstacle(before.get(GPU_OPERATOR), after.get(GPU_OPERATOR)):
        yield f"{obstacle}."
    for name in RULES:
        yield from _findings(new, name, Level.BLOCKER)


def _unknowns(before: _Versions, after: _Versions) -> Iterator[str]:
    for name in _ORDER:
        if before.get(name) != after.get(name):
            for version in filter(None, (before.get(name), after.get(name))):
                if version not in compatibility.KNOWN_VERSIONS[name]:
                    yield f"aliquot does not know {TITLES.get(name, name)} {version}, or what it changed."


def _findings(spec: Spec, rule_id: str, level: Level) -> list[str]:
    check = RULES[rule_id].offline
    found = check(spec) if check and rule_id not in spec.waive else ()
    return [f"{each.message}. {each.next_step}".strip() for each in found if each.level is level]
