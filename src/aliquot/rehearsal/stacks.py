"""One cluster declared at other pins or in another mode, in a form that site.yml can read."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import yaml

from aliquot.errors import InputError
from aliquot.inventory.loader import GROUP
from aliquot.inventory.variables import spec_of
from aliquot.model.rehearsal_record import fingerprint
from aliquot.model.spec import Spec
from aliquot.upstream import pins
from aliquot.util.files import resolve
from aliquot.util.trees import Tree

_OF_A_ROLLOUT = ("wave", "require_rehearsal", "rehearsal_records", "accept_simulated_rehearsal")


class _Dumper(yaml.SafeDumper):
    """Marks all text as final, since Ansible has evaluated it once already."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        could_be_a_template = "{" in text or text.startswith("#jinja2:")
        if could_be_a_template:
            return self.represent_scalar("!unsafe", text, style='"')
        return self.represent_str(text)


_Dumper.add_representer(str, _Dumper.represent_text)


@dataclass(frozen=True)
class DeclaredStack:
    cluster: str
    variables: Tree = field(repr=False)
    base: Path
    """Where relative paths start."""

    @cached_property
    def spec(self) -> Spec:
        return spec_of(self.cluster, self.variables, self.base)

    def at(self, pin_set: str | None, mode: str | None, here: Path) -> "DeclaredStack":
        """With these in place of the inventory's. A pin set's path starts at `here`."""
        if pin_set and pins.load(pin_set, here).name not in pins.shipped():
            pin_set = str(resolve(here, pin_set).resolve())
        changes = {"aliquot_pins": pin_set, "aliquot_sharing_mode": mode}
        return self.having({name: value for name, value in changes.items() if value})

    def having(self, changes: Tree) -> "DeclaredStack":
        return replace(self, variables=self.variables | changes)

    def write(self, folder: Path) -> Path:
        """An inventory of this cluster alone. Its values may hold secrets, so only its owner can read it."""
        path = folder / "inventory.yml"
        left_out = {f"aliquot_{name}" for name in _OF_A_ROLLOUT}
        host = {name: value for name, value in self.variables.items() if name not in left_out}
        host["inventory_dir"] = str(self.base)
        with open(
            path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as file:
            yaml.dump({GROUP: {"hosts": {self.cluster: host}}}, file, Dumper=_Dumper, allow_unicode=True)
        return path


def confirm_change(origin: DeclaredStack, target: DeclaredStack) -> None:
    if fingerprint(origin.spec) == fingerprint(target.spec):
        raise InputError(
            f"{origin.cluster}: there is nothing to rehearse: {origin.spec.pins} and {target.spec.pins} give the "
            f"same versions in {target.spec.mode}. Name other pins or another mode at one end, and look for "
            "aliquot_<component>_version, which overrides both."
        )
