"""From Ansible's variables for a host to a Spec. The roles, the CLI and the suite all come through here."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ansible._internal._datatag._tags import Origin
from ansible.errors import AnsibleError

from aliquot.inventory.variables import read_spec
from aliquot.model.problems import Problems
from aliquot.model.spec import Spec

PREFIX = "aliquot_"
NODE_GROUP = "gpu_nodes"


def spec_from_hostvars(
    hostvars: Mapping[str, Any], template: Callable[[Any], Any], problems: Problems
) -> Spec | None:
    return read_spec(variables_of(hostvars, template, problems), inventory_folder(hostvars), problems)


def variables_of(
    hostvars: Mapping[str, Any], template: Callable[[Any], Any], problems: Problems
) -> dict[str, Any]:
    """A host's `aliquot_*` variables, evaluated."""
    variables = {}
    for name in hostvars:
        if name.startswith(PREFIX):
            if origin := _origin(name) or _origin(hostvars[name]):
                problems.origins[str(name)] = origin
            try:
                value = hostvars[name]
                variables[str(name)] = plain(value if _is_literal(value) else template(value))
            except AnsibleError as error:
                advice = (
                    f" Text that holds {{{{ }}}} belongs in {name}_files." if name.endswith("_values") else ""
                )
                problems.error(name, f"Ansible cannot evaluate it: {error.message.rstrip('.')}.{advice}")
    return variables


def inventory_folder(hostvars: Mapping[str, Any]) -> Path:
    """Where a host's relative paths start."""
    return Path(hostvars.get("inventory_dir") or Path.cwd())


def _is_literal(value: object) -> bool:
    """Whether templating, which is slow even where it finds nothing to do, would leave it as it is."""
    if isinstance(value, dict):
        return all(map(_is_literal, value)) and all(map(_is_literal, value.values()))
    if isinstance(value, list):
        return all(map(_is_literal, value))
    if isinstance(value, str):
        return "{" not in value and not value.startswith("#jinja2:")
    return value is None or isinstance(value, int | float)


def _origin(value: object) -> str | None:
    """The file and line that Ansible read something from."""
    origin = Origin.get_tag(value)
    return f"{origin.path}, line {origin.line_num}" if origin and origin.path and origin.line_num else None


def plain(value: Any) -> Any:
    """The value in built-in types, free of Ansible's tags, with vaulted text decrypted."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return "".join(str(value))
