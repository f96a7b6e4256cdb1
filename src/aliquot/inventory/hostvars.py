"""Builds a Spec from Ansible's variables for a host. The roles, the CLI and the suite all use it."""

import math
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

# No public API of Ansible's gives a variable's file and line, so pyproject.toml bounds ansible-core's version.
from ansible._internal._datatag._tags import Origin
from ansible.errors import AnsibleError

from aliquot.inventory import vault
from aliquot.inventory.inline_values import check_inline_values
from aliquot.inventory.variables import is_foreign, read_spec
from aliquot.inventory.vaulted import evaluate
from aliquot.model.problems import Problems
from aliquot.model.spec import Spec

PREFIX = "aliquot_"
NODE_GROUP = "gpu_nodes"


def spec_from_hostvars(
    hostvars: Mapping[str, Any], template: Callable[[Any], Any], problems: Problems
) -> Spec | None:
    """Return the Spec, or None if the variables have errors. A task's variables include its play's and role's."""
    return read_spec(variables_of(hostvars, template, problems), inventory_folder(hostvars), problems)


def variables_of(
    hostvars: Mapping[str, Any], template: Callable[[Any], Any], problems: Problems
) -> dict[str, Any]:
    """Return a host's `aliquot_*` variables, evaluated, and record in `problems` where each was set."""
    variables = {}
    for name in hostvars:
        if str(name).startswith(PREFIX):
            if origin := _origin(name, hostvars[name]):
                problems.origins[str(name)] = origin
            try:
                # The user's own variable need not be valid, and may be a secret.
                value = None if is_foreign(name) else evaluate(name, hostvars, template)
                variables[str(name)] = plain(value)
                if name.endswith("_values"):
                    check_inline_values(str(name), value, problems)
            except AnsibleError as error:
                advice = vault.advice(error) or (
                    f" Text that holds {{{{ }}}} belongs in {name}_files." if name.endswith("_values") else ""
                )
                problems.error(name, f"Ansible cannot evaluate it: {error.message.rstrip('.')}.{advice}")
    return variables


def inventory_folder(hostvars: Mapping[str, Any]) -> Path:
    """Return the folder in which a host's relative paths start."""
    return Path(hostvars.get("inventory_dir") or Path.cwd())


def _origin(name: str, value: object) -> str | None:
    """Return the file and line at which a variable was set, if Ansible knows them."""
    origin, of_value = Origin.get_tag(name), Origin.get_tag(value)
    if of_value and not (origin and origin.path == of_value.path):
        origin = of_value  # an overridden variable keeps the name, and its origin, of the first definition
    return f"{origin.path}, line {origin.line_num}" if origin and origin.path and origin.line_num else None


def plain(value: Any) -> Any:
    """Return the value in built-in types, free of Ansible's tags, with vaulted text decrypted."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, int):  # One that is too large even to print is then refused as .inf is.
        return int(value) if abs(value) <= sys.float_info.max else math.inf
    if isinstance(value, float):
        return float(value)
    return "".join(str(value))
