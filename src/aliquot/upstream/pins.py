"""Loads pin sets, the shipped ones and the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from aliquot.errors import InputError
from aliquot.model import schema
from aliquot.model.modes import Mode
from aliquot.model.spec import COMPONENTS, Component, Digests
from aliquot.resources import PINS
from aliquot.upstream.catalog import TITLES, UPSTREAM
from aliquot.util.files import is_file, resolve
from aliquot.util.trees import Tree
from aliquot.util.yamlfiles import read_mappings

FORMAT_VERSION = 1
_WEAKEST_FIRST = (Mode.DISABLED, Mode.NON_MEMORY_ENFORCED, Mode.HAMI_CORE, Mode.NV_FRACTIONS)


@dataclass(frozen=True)
class PinSet:
    """The exact versions that are installed together."""

    name: str
    driver: str
    charts: Mapping[str, str]
    """Chart version by component. A set may lack an enforcer."""
    description: str = ""
    digests: Digests | None = None
    upstream: Tree = field(default_factory=dict, repr=False)
    """What upstream released between the set before and this one."""

    @property
    def modes(self) -> list[Mode]:
        """Return the modes that the set can install, ending with the one that enforces best."""
        return [mode for mode in _WEAKEST_FIRST if mode.enforcer in (None, *self.charts)]

    def choose_mode(self, wanted: str | None) -> Mode:
        """Return the wanted mode, or by default the best. Raise InputError if the set lacks its enforcer."""
        mode = Mode(wanted or self.modes[-1])
        if mode not in self.modes:
            raise InputError(missing_enforcer_message(self.name, mode))
        return mode


@cache
def shipped() -> dict[str, PinSet]:
    """Return the sets that come with aliquot by name, oldest first."""
    return {path.stem: _read(path, path.stem) for path in sorted(PINS.glob("*.yml"))}


def upstream_entries(section: str) -> list[Tree]:
    """Return what the shipped sets list in one section of `upstream`, oldest first."""
    return [entry for each in shipped().values() for entry in each.upstream.get(section, ())]


def load(reference: str, base: Path) -> PinSet:
    """Return a shipped set by name, or the user's own by a path relative to `base`."""
    if reference in shipped():
        return shipped()[reference]
    path = resolve(base, reference)
    if not is_file(path):
        raise InputError(
            f"{reference} is neither a shipped pin set ({', '.join(shipped())}) nor a file at {path}."
        )
    return _read(path, reference)


def absolute(reference: str) -> str:
    """Return a shipped set's name unchanged, and any other reference as an absolute path."""
    return reference if reference in shipped() else str(resolve(Path.cwd(), reference))


def chart_key(component: Component) -> str:
    """Return the name under which a locked set holds a chart's digest."""
    return f"{UPSTREAM[component.name].chart_name}:{component.version}"


def missing_enforcer_message(name: str, mode: Mode) -> str:
    """Return the message for a set that has no enforcer for this mode."""
    enforcer = str(mode.enforcer)
    first = next(each.name for each in shipped().values() if enforcer in each.charts)
    return (
        f"pin set {name} has no {TITLES[enforcer]}, and so no {mode}. The first set that has it is {first}."
    )


def _read(path: Path, name: str) -> PinSet:
    given = {key: value for part in read_mappings(path) for key, value in part.items() if value is not None}
    document = schema.normalize("pins", given)
    if faults := dict(schema.violations("pins", document)):
        raise InputError(f"{path}: " + " ".join(f"{where}: {message}" for where, message in faults.items()))
    charts = {key: UPSTREAM[key].tag(document[key]) for key in COMPONENTS if key in document}
    digests = Digests(**document["digests"]) if "digests" in document else None
    return PinSet(
        name,
        document["driver"],
        charts,
        document.get("description", ""),
        digests,
        document.get("upstream", {}),
    )
