"""Finds which of a host's values came from Ansible Vault, and has them masked from then on.

Ansible marks an inline `!vault` value, and notes the file of every other. A template's result has neither, so each
template is evaluated while we watch what it reads and decrypts.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

# No public API of Ansible's tells where a value came from, so pyproject.toml bounds ansible-core's version.
from ansible._internal._datatag._tags import Origin, VaultedValue
from ansible._internal._templating._access import NotifiableAccessContextBase
from ansible.errors import AnsibleError
from ansible.parsing.vault import EncryptedString, VaultLib, b_HEADER

from aliquot.model import schema
from aliquot.util import masking
from aliquot.util.masking import KeyPath, is_telling

Template = Callable[[Any], Any]

_VERSION = re.compile(r"v?[0-9]+\.[0-9]+\.[0-9]+")
"""Consent and rehearsal records name versions, and would not work with them masked."""
_PUBLIC_VARIABLES = ("_pins", "_version", "_allow", "_namespace", "_release")
"""Endings of the variables that a plan cannot be read without, besides those that hold a choice or a number."""
_NAMING_VARIABLES = (
    *("_queues", "_pools", "_checks", "_nodes", "_taint", "_exempt", "_opt_in"),
    *("_kubeconfig", "_helm", "_dir", "_file", "_files", "_records", "_inventory"),
)
"""Endings of the variables that name objects and files. Standing in an encrypted file does not make those secret."""


def evaluate(name: str, hostvars: Mapping[str, Any], template: Template) -> Any:
    """Return a variable's value. What came from Vault is remembered by its text, and in Helm values by its place."""
    given = hostvars[name]
    parts = list(masking.scalars(given))
    # Ansible's templating is slow even where it finds no template.
    is_literal = not any(_holds_template(part) or isinstance(part, EncryptedString) for _, part in parts)
    if _is_public(name):
        return given if is_literal else template(given)
    texts: set[str] = set()
    paths: set[KeyPath] = set()
    try:
        with _Reads() as reads, _noting_decryptions() as decrypted:
            value = given if is_literal else template(given)
        for path, part in parts:
            if _holds_template(part):
                is_suspect = reads.vaulted or decrypted or _is_from_encrypted_file(part)
                found = list(_vaulted_results(part, path, template, texts)) if is_suspect else []
            elif _is_encrypted_inline(part):
                found = [(path, part, True)]
            else:
                is_secret = _is_from_encrypted_file(part) and not name.endswith(_NAMING_VARIABLES)
                found = [(path, part, False)] if is_secret else []
            paths.update(place for place, _, _ in found if place)
            texts.update(str(each) for place, each, is_sure in found if is_sure or is_telling(each, place))
        if name.endswith("_values") and value:
            texts.update(_copied_by_earlier_tasks(value, hostvars))
    finally:  # Ansible's error may quote what the template had read.
        texts.update(str(each) for each in reads.vaulted if is_telling(each))
        public = {*map(str, schema.defaults("inventory").values()), "true", "false"} if texts else set()
        cluster = str(hostvars.get("inventory_hostname"))
        masking.remember(
            (
                "".join(text)
                for text in texts - public
                if text not in cluster and not _VERSION.fullmatch(text)
            ),
            paths if name.endswith("_values") else (),
            _own_words() if texts else (),
        )
    return value


@cache
def _own_words() -> frozenset[str]:
    """Return aliquot's name, and the names, keys and choices of its variables."""
    words = {"aliquot"}
    for path, value in masking.scalars(schema.resolved("inventory")):
        words.update(name for before, name in pairwise(path) if before == "properties")
        words.update([str(value)] if path[-1] == "enum" else [])
    return frozenset(words)


def _holds_template(value: object) -> bool:
    is_text = isinstance(value, str) and not _is_encrypted_inline(value)
    return is_text and ("{" in str(value) or str(value).startswith("#jinja2:"))


def _is_public(name: str) -> bool:
    terms = schema.load("inventory")["properties"].get(name, {})
    is_text = terms.get("type") in ("string", "object", "array") or name.endswith("_taint")
    return not is_text or name.endswith(_PUBLIC_VARIABLES)


def _vaulted_results(
    given: str, path: KeyPath, template: Template, texts: set[str]
) -> Iterator[tuple[KeyPath, object, bool]]:
    """Yield each part of a template's result that may derive from Vault, and whether it surely is a secret.

    The secrets that went into the result are added to `texts`.
    """
    try:
        with _Reads() as reads, _noting_decryptions() as decrypted:
            result = template(given)
    except AnsibleError:  # It is `omit`, since the whole variable has been evaluated.
        return
    if not (reads.vaulted or decrypted or _is_from_encrypted_file(given)):
        return
    is_single = not isinstance(result, dict | list | tuple)
    # Where a template reads many values, most are only settings beside the secret.
    texts.update(str(each) for each in reads.vaulted if _is_encrypted_inline(each))
    if is_single:
        texts.update(decrypted, map(str, reads.vaulted if len(reads.vaulted) == 1 else ()))
    for place, value in masking.scalars(result, path):
        if not (value is None or isinstance(value, bool)) and (is_single or value not in reads.clear):
            yield place, value, is_single and bool(reads.vaulted or decrypted)


def _copied_by_earlier_tasks(values: object, hostvars: Mapping[str, Any]) -> Iterator[str]:
    """Yield the host's vaulted variables that are in these values. `set_fact` builds them in and leaves no trace."""
    parts = [part for _, part in masking.scalars(values) if isinstance(part, str)]
    for name in hostvars:
        if str(name).startswith(("aliquot_", "ansible_")) or name in ("vars", "groups", "hostvars"):
            continue
        for path, value in masking.scalars(hostvars[name], (name,)):
            with suppress(AnsibleError):  # It is under a password that this run lacks, and does not need.
                if _is_vaulted(value) and is_telling(text := str(value), path):
                    yield from (text for part in parts if text in part)


class _Reads(NotifiableAccessContextBase):  # type: ignore[misc]
    """Collects the values that Ansible reads while it evaluates a template: those from Vault, and those in clear."""

    _type_interest = frozenset([Origin, VaultedValue])

    def __init__(self) -> None:
        self.vaulted: set[object] = set()
        self.clear: set[object] = set()
        self._templates: set[object] = set()
        """The origins of the templates that it met. Their results have the same origins, and may be anything."""

    def _notify(self, value: Any) -> None:
        if not isinstance(value, str | int | float):  # An encrypted string comes again once it is decrypted.
            return
        if _is_vaulted(value):
            self.vaulted.add(value)
        elif _holds_template(value):
            self._templates.add(Origin.get_tag(value))
        elif Origin.get_tag(value) not in self._templates:
            self.clear.add(value)


@contextmanager
def _noting_decryptions() -> Iterator[list[str]]:
    """Collect what Ansible decrypts meanwhile. Lookups such as `file` and `unvault` return it with no mark."""
    decrypted: list[str] = []
    decrypt = VaultLib.decrypt

    def noting(*arguments: Any, **options: Any) -> bytes:
        plain: bytes = decrypt(*arguments, **options)
        decrypted.append(plain.decode(errors="replace"))
        return plain

    VaultLib.decrypt = noting
    try:
        yield decrypted
    finally:
        VaultLib.decrypt = decrypt


def _is_vaulted(value: object) -> bool:
    return _is_encrypted_inline(value) or _is_from_encrypted_file(value)


def _is_encrypted_inline(value: object) -> bool:
    return isinstance(value, EncryptedString) or bool(VaultedValue.is_tagged_on(value))


def _is_from_encrypted_file(value: object) -> bool:
    origin = Origin.get_tag(value)
    return bool(origin and origin.path and _is_encrypted_file(origin.path))


@cache
def _is_encrypted_file(path: str) -> bool:
    try:
        with Path(path).open("rb") as file:
            return bool(file.read(len(b_HEADER)) == b_HEADER)
    except OSError:
        return False
