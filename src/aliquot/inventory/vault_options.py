"""Remembers the vault options that the user gave, so that a command which is printed for pasting repeats them.

The options say where a password is. None of them holds one.
"""

import os
import re
import shlex
from collections.abc import Sequence

PROMPTS = ("prompt", "prompt_ask_vault_pass")
"""The sources of a vault id for which Ansible asks the user."""

_VARIABLE = "ALIQUOT_VAULT_OPTIONS"
_DESCRIPTOR = re.compile(r"/dev/(stdin|fd/\d+)|/proc/[^/]+/fd/\d+")
_given: list[str] = shlex.split(os.environ.get(_VARIABLE, ""))


def remember(ids: Sequence[str] = (), files: Sequence[str] = (), ask: bool = False) -> None:
    """Note the values of --vault-id, --vault-password-file and --ask-vault-password, in place of any earlier ones."""
    options = [_repeated("--vault-id", *split_id(each)) for each in ids]
    options += [_repeated("--vault-password-file", "", each) for each in files]
    _given[:] = [*filter(None, options), *["--ask-vault-password"] * ask]


def given() -> list[str]:
    """Return the options, for a command of aliquot's or of Ansible's."""
    return list(_given)


def for_a_child() -> dict[str, str]:
    """Return the environment in which a child process prints the same options."""
    return {_VARIABLE: shlex.join(_given)}


def split_id(vault_id: str) -> tuple[str, str]:
    """Return the label of a vault id, which may be empty, and its source."""
    label, at, source = vault_id.partition("@")
    return (label, source) if at else ("", vault_id)


def _repeated(option: str, label: str, source: str) -> str | None:
    """Return the option that gets the same password again, or None if there is no such source."""
    prefix = f"{label}@" if label else ""
    if source in PROMPTS or _DESCRIPTOR.fullmatch(source):  # A shell's pipe ends with its command.
        return f"--vault-id={prefix}prompt"
    # What names no file is of no use, and may be the password itself, typed there by mistake.
    is_there = os.path.exists(os.path.expanduser(os.path.expandvars(source)))  # noqa: PTH110, PTH111 (these never raise)
    return f"{option}={prefix}{source}" if is_there else None
