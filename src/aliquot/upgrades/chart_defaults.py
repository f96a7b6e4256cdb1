"""Compares the default values of two versions of each chart."""

import json
from dataclasses import replace
from typing import Any

import yaml

from aliquot.helm.chart_keys import ChartKeys
from aliquot.helm.program import Helm
from aliquot.model.spec import COMPONENTS, Component, Spec
from aliquot.upgrades.comparison import ChangedDefault, Comparison, retired_value
from aliquot.util.trees import leaves

LONGEST_VALUE = 60


def completed(comparison: Comparison, old: Spec, new: Spec) -> Comparison:
    """Return the comparison with every changed default and retired value that the charts themselves show."""
    defaults = {(each.component, each.key): each for each in comparison.changed_defaults}
    retired = {(each.component, each.key): each for each in comparison.retired_values}
    for upgrade in comparison.route:
        name = upgrade.component
        if name not in COMPONENTS or None in upgrade.versions:
            continue
        (before, old_keys), (after, new_keys) = (_read(spec, spec.components[name]) for spec in (old, new))
        for path in before.keys() & after.keys():
            if before[path] != after[path]:
                key = ".".join(path)
                remark = defaults[name, key].remark if (name, key) in defaults else ""
                defaults[name, key] = ChangedDefault(
                    name, key, _show(before[path]), _show(after[path]), remark
                )
        own = [path for path, _ in leaves(new.components[name].values) if not old_keys.first_unknown(path)]
        for path in filter(None, map(new_keys.first_unknown, [*before, *own])):
            retired.setdefault((name, ".".join(path)), retired_value(new, name, ".".join(path)))
    return replace(
        comparison,
        changed_defaults=tuple(defaults[key] for key in sorted(defaults)),
        retired_values=tuple(retired[key] for key in sorted(retired)),
    )


def _read(spec: Spec, component: Component) -> tuple[dict[tuple[str, ...], Any], ChartKeys]:
    with Helm(spec).chart(component) as chart:
        return dict(leaves(yaml.safe_load((chart / "values.yaml").read_text()))), ChartKeys(chart)


def _show(value: Any) -> str:
    text = value if isinstance(value, str) and value else json.dumps(value, default=str)
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."
