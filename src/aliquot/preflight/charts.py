"""The rule that each chart can be had, and takes our values and the user's."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml

from aliquot.catalog import TITLES
from aliquot.deploy.plan import Step
from aliquot.errors import InputError
from aliquot.helm.program import ChangedChartError, Helm, HelmError
from aliquot.preflight.rule import Case, Finding, Level, rule
from aliquot.problems import did_you_mean
from aliquot.trees import Tree, leaves
from aliquot.values.checks import DEAD_KEYS

_VALUE_IN_TEMPLATE = re.compile(r"\.Values((?:\.\w+)+)")
_KEY_IN_TEMPLATE = re.compile(r'\.Values((?:\.\w+)*) "([\w-]+)"')
_WHOLE_IN_TEMPLATE = re.compile(
    r"(?:toYaml|toJson|with|range(?: [$\w, ]+:=)?) \$?\.Values((?:\.\w+)+)|\.Values((?:\.\w+)+) *\| *to"
)

KeyPath = tuple[str, ...]


@rule(pulls_charts=True)
def charts(case: Case) -> Iterator[Finding]:
    """Each chart can be pulled, has its locked digest, renders with the values, and reads each of the user's."""
    steps = [step for step in case.plan.steps.values() if step.runs_helm]
    steps += [
        replace(step, component=replace(step.component, version=stop, values={}))
        for step in steps
        for stop in step.stops
    ]
    try:
        helm = Helm(case.spec)
    except InputError:
        return  # helm-version says so
    with ThreadPoolExecutor(4) as pool:
        for findings in pool.map(partial(_examine, helm, case.facts.kubernetes), steps):
            yield from findings


def _examine(helm: Helm, kubernetes: str, step: Step) -> list[Finding]:
    component = step.component
    name = f"{TITLES[component.name]} {component.version}"
    try:
        with helm.chart(component) as chart:
            findings = list(_unread_values(chart, step))
            try:
                helm.render(component, chart, step.values, kubernetes)
            except HelmError as error:
                findings.append(
                    Finding(f"the chart of {name} does not render: {error}", "Correct the values.")
                )
            return findings
    except ChangedChartError as error:
        return [Finding(str(error), "Find out why. To accept it, lock again with `aliquot pins lock`.")]
    except HelmError as error:
        fix = "Check the version, the network and `helm registry login`, or set aliquot_registry to a mirror."
        return [Finding(f"cannot pull {name} from {helm.address(component)}: {error}", fix)]


def _unread_values(chart: Path, step: Step) -> Iterator[Finding]:
    component = step.component
    if not component.values:
        return
    keys = ChartKeys(chart)
    dead = tuple(DEAD_KEYS.get(component.name, ()))
    for path in dict.fromkeys(
        filter(None, (keys.first_unknown(path) for path, _ in leaves(component.values)))
    ):
        key = ".".join(path)
        if not any(known.startswith(key) for known in dead):
            yield Finding(
                f"{component.source_of(key)}: the chart {component.version} does not read {key}",
                keys.suggest(path).strip(),
                Level.WARNING,
            )


class ChartKeys:
    """The keys that a chart knows: those of its defaults and those that its templates name, subcharts included."""

    def __init__(self, chart: Path) -> None:
        self._known: set[KeyPath] = set()
        self._open: set[KeyPath] = set()
        """Keys whose content is passed on whole, so that anything below them is in order."""
        self._learn(chart, ())
        for subchart in chart.glob("charts/*/values.yaml"):
            self._learn(subchart.parent, (subchart.parent.name,))

    def first_unknown(self, path: KeyPath) -> KeyPath | None:
        for depth in range(1, len(path) + 1):
            if path[:depth] in self._open:
                return None
            if path[:depth] not in self._known:
                has_siblings = depth == 1 or any(known[:-1] == path[: depth - 1] for known in self._known)
                return path[:depth] if has_siblings else None
        return None

    def suggest(self, path: KeyPath) -> str:
        siblings = [known[-1] for known in self._known if known[:-1] == path[:-1]]
        elsewhere = sorted(".".join(known) for known in self._known if known[-1] == path[-1])
        return did_you_mean(path[-1], siblings, cutoff=0.8) or (
            f"It reads {' and '.join(elsewhere)}." if 0 < len(elsewhere) <= 2 else ""
        )

    def _learn(self, chart: Path, prefix: KeyPath) -> None:
        defaults_file = chart / "values.yaml"
        defaults: Tree = (
            yaml.safe_load(defaults_file.read_text()) if defaults_file.is_file() else None
        ) or {}
        text = "\n".join(
            path.read_text(errors="replace") for path in chart.glob("templates/**/*") if path.is_file()
        )
        paths = [path for path, _ in leaves(defaults)]
        paths += [_split(found) for found in _VALUE_IN_TEMPLATE.findall(text)]
        paths += [(*_split(parent), key) for parent, key in _KEY_IN_TEMPLATE.findall(text)]
        for path in paths:
            full = path if path[0] == "global" else (*prefix, *path)
            self._known.update(full[:depth] for depth in range(1, len(full) + 1))
        self._open.update((*prefix, *_split(one or other)) for one, other in _WHOLE_IN_TEMPLATE.findall(text))


def _split(dotted: str) -> KeyPath:
    return tuple(filter(None, dotted.split(".")))
