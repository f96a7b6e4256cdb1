"""Describes a Plan in words that are fit for a change ticket, with secrets masked."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from aliquot.deploy.plan import consent
from aliquot.deploy.plan.model import ABSENT, ROLES, Action, Change, Disruption, Drift, Plan, Step
from aliquot.model.spec import TENANCY
from aliquot.upstream.catalog import TITLES
from aliquot.util import objects, versions
from aliquot.util.masking import masked
from aliquot.values.tenancy import BINDING

LONGEST_VALUE = 400
_QUEUE_TITLE = "queue "
KAI_OPERATOR_RESTART = "restart, so that it finds a new CRD. Scheduling does not pause."


def describe(plan: Plan, remarks: Iterable[str] = ()) -> str:
    spec = plan.spec
    lines = [
        f"Plan for {spec.name} (context {spec.context}): {spec.mode}, pins {spec.pins}, platform {spec.platform}",
        *([] if plan.roles == ROLES else [f"Roles: {', '.join(plan.roles)}"]),
        "",
    ]
    for step in plan.steps.values():
        lines += describe_step(step)
    if plan.restarts_kai_operator:
        lines.append(f"KAI's operator: {KAI_OPERATOR_RESTART}")
    lines += ["", "Disruption:" if plan.disruptions else "Disruption: none."]
    for disruption in plan.disruptions:
        lines += [f"  {line}" for line in describe_disruption(disruption, plan)]
    if notes := [f"  {remark}" for remark in remarks]:
        lines += ["", "Notes:", *notes]
    return "\n".join(lines) + "\n"


def describe_disruption(disruption: Disruption, plan: Plan) -> list[str]:
    verdict = "consent: given in" if consent.is_given(disruption, plan) else "needs consent: add"
    rest = [*disruption.details, f"{verdict} {consent.line_to_add(disruption, plan)}"]
    return [disruption.summary, *(f"  {line}" for line in rest)]


def describe_step(step: Step) -> Iterator[str]:
    yield f"{TITLES[step.component.name]}: {headline(step)}"
    for item in step.prerequisites:
        labels = "".join(f", labelled {key}={value}" for key, value in objects.labels(item).items())
        yield f"  first apply {item['kind']} {objects.full_name(item)}{labels}"
    for change in _by_queue(step) if step.component.name == TENANCY else step.changes:
        yield f"  {describe_change(change)}"
    yield from (f"  {edit}" for edit in step.edits)
    yield from (f"  delete the retired queue {name}" for name in step.retires)
    for drift in step.drift:
        yield from _describe_drift(drift)
    if step.restores_everything:
        yield "  then restore every object that differs from the release's manifest"


def headline(step: Step) -> str:
    """Return the step in one line, such as "upgrade v0.18.6 -> v0.18.9" or "keep v0.1.9"."""
    component, release = step.component, step.release
    now = release.version if release else None
    what = {
        Action.KEEP: f"keep {now}",
        Action.VERIFY: "verify only; someone else installs it",
        Action.INSTALL: f"install {component.version} as {component.place}",
        Action.UPGRADE: _version_change(step, now),
        Action.REPAIR: f"repair drift in {now}",
        Action.REMOVE: f"remove {component.place}",
    }[step.action]
    return f"{'adopt and ' if step.adopts else ''}{what}{f' ({step.reason})' if step.reason else ''}"


def _version_change(step: Step, now: str | None) -> str:
    wanted = step.component.version
    if step.reinstalls:
        return f"downgrade {now} -> {wanted}, by uninstall and install"
    if now == wanted and not step.stops:
        return f"update {now}"
    verb = "downgrade" if versions.below(wanted, now or "") else "upgrade"
    return f"{verb} {' -> '.join(map(str, (now, *step.stops, wanted)))}"


def describe_change(change: Change) -> str:
    if change.before is ABSENT:
        return f"+ {change.key}: {_show(change.after, change)}"
    if change.after is ABSENT:
        return f"- {change.key}: {_show(change.before, change)}"
    return f"~ {change.key}: {_show(change.before, change)} -> {_show(change.after, change)}"


def _by_queue(step: Step) -> Iterator[Change]:
    """Yield one change for each queue that differs, since their Helm values are two long lists, and the binding's."""
    old, new = (
        {queue["name"]: queue for key in ("queues", "manifests") for queue in values.get(key, [])}
        for values in (
            step.release.values if step.release and step.action is not Action.INSTALL else {},
            step.values,
        )
    )
    for name in old | new:
        if old.get(name) != new.get(name):
            stays = name not in new and name not in step.retires
            title = f"{_QUEUE_TITLE}{name}" + (" (stays on the cluster, unmanaged)" if stays else "")
            before, after = (
                {key: value for key, value in side[name].items() if key != "name"} if name in side else ABSENT
                for side in (old, new)
            )
            yield Change((title,), before, after)
    yield from (change for change in step.changes if change.path[0] == BINDING)


def _describe_drift(drift: Drift) -> Iterator[str]:
    name = drift.object_name
    yield (
        f"  drift in {name}, to be restored:" if drift.changes else f"  {name} is gone, and is created again"
    )
    for change in drift.changes:
        yield f"    {describe_change(change)}"


def _show(value: Any, change: Change) -> str:
    is_queue = change.key.startswith(_QUEUE_TITLE)  # A queue named `tokenizer` is no token.
    text = json.dumps(masked(value, () if is_queue else change.path), ensure_ascii=False)
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."
