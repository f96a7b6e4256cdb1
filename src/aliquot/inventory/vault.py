"""Gets the passwords of Ansible Vault as Ansible's own commands do, and hands them on to child processes."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from tempfile import NamedTemporaryFile
from typing import Any

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # ansible-core imports deprecated parts of cryptography
    from ansible import constants
    from ansible.errors import AnsibleError
    from ansible.parsing import vault
    from ansible.parsing.dataloader import DataLoader
    from ansible.utils.display import Display

from aliquot.errors import InputError
from aliquot.inventory import vault_options

Passwords = list[tuple[str, Any]]
"""Each vault id's label, with Ansible's object for its password."""

# Source: ansible/ansible@v2.19.0 lib/ansible/parsing/vault/__init__.py lib/ansible/_internal/_templating/_jinja_common.py
_NO_PASSWORD = re.compile("undecryptable|no vault secrets")
"""Ansible wraps these errors in more general ones. Other wording only loses the advice."""

_log = logging.getLogger(__name__)


def unlock(ids: Sequence[str] = (), files: Sequence[str] = (), ask: bool = False) -> Passwords:
    """Read the passwords that Ansible's settings and these options name, for all that this process reads next."""
    # Where nobody can answer, as in CI, the setting must not stop an inventory that holds nothing vaulted.
    ask = ask or (constants.DEFAULT_ASK_VAULT_PASS and os.isatty(0))
    named = [*constants.DEFAULT_VAULT_IDENTITY_LIST, *ids]
    named += [f"@{path}" for path in (*files, constants.DEFAULT_VAULT_PASSWORD_FILE) if path]
    found: Passwords = []
    failures = []
    for entry in [*named, *["prompt"] * ask]:
        label, source = vault_options.split_id(entry)
        label = label or constants.DEFAULT_VAULT_IDENTITY
        try:
            found.append((label, _read(label, source, found)))
        except AnsibleError as error:
            failures.append(f"cannot get the vault password {label}: {error.message}")
    if failures and not found:
        raise InputError("\n".join(failures))
    for failure in failures:  # a team's list may name passwords that this member is not given
        Display().warning(failure)
    if context := vault.VaultSecretsContext.current(optional=True):
        context.secrets = found
    else:
        vault.VaultSecretsContext.initialize(vault.VaultSecretsContext(found))
    return found


def use_no_passwords() -> None:
    """Keep this process from reading any password, for which a script or a prompt might wait on the user."""
    if not vault.VaultSecretsContext.current(optional=True):
        vault.VaultSecretsContext.initialize(vault.VaultSecretsContext([]))


def passwords() -> Passwords:
    """Return this process's passwords. Unless `unlock` or Ansible has read some, they are those of the settings."""
    context = vault.VaultSecretsContext.current(optional=True)
    return list(context.secrets) if context else unlock()


@contextmanager
def handed_on() -> Iterator[dict[str, str]]:
    """Provide the environment in which a child, and any Ansible that it starts, has this process's passwords.

    They are copied, since a child has no terminal for a prompt, and a pipe can be read only once.
    """
    context = vault.VaultSecretsContext.current(optional=True)
    environment, entries = {"ANSIBLE_ASK_VAULT_PASS": "false", **vault_options.for_a_child()}, []
    with ExitStack() as copies:
        for label, secret in context.secrets if context else []:
            source = getattr(secret, "filename", None)
            # Ansible strips the spaces around a file's password, so a script that prints some must run again.
            is_copied = secret.bytes == secret.bytes.strip()
            path = copies.enter_context(_private_copy(secret.bytes)) if is_copied else str(source)
            entries.append(f"{label}@{path}")
            if source and source == constants.DEFAULT_VAULT_PASSWORD_FILE:
                environment["ANSIBLE_VAULT_PASSWORD_FILE"] = path
        if entries:
            environment["ANSIBLE_VAULT_IDENTITY_LIST"] = ",".join(entries)
        yield environment


def advice(error: BaseException | None) -> str:
    """Return a sentence on how to give a password, to follow an error's message, if the lack of one caused it."""
    if error is None:
        return ""
    if isinstance(error, vault.AnsibleVaultError) or _NO_PASSWORD.search(str(error)):
        return " Give its password with --vault-password-file, --vault-id or --ask-vault-password."
    return advice(error.__cause__)


def _read(label: str, source: str, earlier: Passwords) -> Any:
    _log.info("Reading the vault password %s from %s", label, source)
    if source in vault_options.PROMPTS:
        secret = vault.PromptVaultSecret(vault_id=label, prompt_formats=["Vault password (%(vault_id)s): "])
    else:
        loader = DataLoader()
        loader.set_vault_secrets(earlier)  # a password file may itself be vaulted
        secret = vault.get_file_vault_secret(filename=source, vault_id=label, loader=loader)
    secret.load()
    return secret


@contextmanager
def _private_copy(password: bytes) -> Iterator[str]:
    """Provide a path at which only this user can read the password. On Linux it never reaches a disk."""
    if sys.platform == "linux":
        with os.fdopen(os.memfd_create("vault-password"), "wb", buffering=0) as memory:
            os.fchmod(memory.fileno(), 0o600)  # or Ansible would run it as a script
            memory.write(password)
            yield f"/proc/{os.getpid()}/fd/{memory.fileno()}"
    else:
        with NamedTemporaryFile(prefix="aliquot-", buffering=0) as file:
            file.write(password)
            yield file.name
