"""This module declares a cluster at other pins or in another mode, in a form that site.yml can read."""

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
from aliquot.util.masking import concealed
from aliquot.util.trees import Tree

_ROLLOUT_VARIABLES = ("wave", "require_rehearsal", "rehearsal_records", "accept_simulated_rehearsal")


@dataclass(frozen=True)
class DeclaredStack:
    """A cluster's evaluated inventory variables. Relative paths in them start at `base`."""

    cluster: str
    variables: Tree = field(repr=False)
    base: Path

    @cached_property
    def spec(self) -> Spec:
        return spec_of(self.cluster, self.variables, self.base)

    def at(self, pin_set: str | None, mode: str | None, here: Path) -> "DeclaredStack":
        """Return the stack with any given pins and mode in place of its own. A pin set's path starts at `here`."""
        if pin_set and pins.load(pin_set, here).name not in pins.shipped():
            pin_set = str(resolve(here, pin_set).resolve())
        changes = {"aliquot_pins": pin_set, "aliquot_sharing_mode": mode}
        return self.having({name: value for name, value in changes.items() if value})

    def having(self, changes: Tree) -> "DeclaredStack":
        """Return the stack with these variables changed."""
        return replace(self, variables=self.variables | changes)

    @property
    def private_variables(self) -> Tree:
        """Return the variables that may hold a secret, which `write` leaves out."""
        return {
            name: value
            for name, value in self.variables.items()
            if value and (name.endswith("_values") or concealed(value) != value)
        }

    def write(self, folder: Path) -> Path:
        """Write an inventory of this cluster alone, less its private variables, and return its path."""
        path = folder / "inventory.yml"
        left_out = {f"aliquot_{name}" for name in _ROLLOUT_VARIABLES} | self.private_variables.keys()
        host = {name: value for name, value in self.variables.items() if name not in left_out}
        host["inventory_dir"] = str(self.base)
        path.touch(0o600)
        # `!unsafe` keeps Ansible from templating the values, which it has evaluated once already.
        text = yaml.safe_dump({GROUP: {"hosts": {self.cluster: host}}})
        path.write_text(f"--- !unsafe\n{text}", encoding="utf-8")
        return path


def confirm_change(origin: DeclaredStack, target: DeclaredStack) -> None:
    """Raise InputError if both ends declare the same stack."""
    if fingerprint(origin.spec) == fingerprint(target.spec):
        raise InputError(
            f"{origin.cluster}: there is nothing to rehearse: {origin.spec.pins} and {target.spec.pins} give the "
            f"same versions in {target.spec.mode}. Choose other pins or another mode, and look for "
            "aliquot_<component>_version, which overrides both."
        )
