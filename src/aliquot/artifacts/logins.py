"""Reads registry credentials from where `helm registry login` and `docker login` keep them, in Helm's order."""

import base64
import json
import subprocess
from dataclasses import dataclass, field

from aliquot.errors import InputError
from aliquot.upstream.credential_files import REFRESH_TOKEN_USER, registry_login_files
from aliquot.util.trees import Tree

HELPER_SECONDS = 30
_DOCKER_HUB = "https://index.docker.io/v1/"


@dataclass(frozen=True)
class RegistryLogin:
    """A user's login to one registry."""

    authorization: str | None = field(default=None, repr=False)
    """The value of an Authorization header."""
    refresh_token: str | None = field(default=None, repr=False)
    """What the registry's token service exchanges for an access token, as after `az acr login`."""


def find_login(host: str) -> RegistryLogin:
    """Return the user's login to this registry, which is empty if there is none."""
    names = (_DOCKER_HUB, host, "registry-1.docker.io") if host == "docker.io" else (host, f"https://{host}")
    for path in registry_login_files():
        try:
            config = json.loads(path.read_text())
            helpers = config.get("credHelpers") or {}
            helper = next(filter(None, map(helpers.get, names)), config.get("credsStore"))
            for name in names:  # With a helper, an entry in the file is a stale one.
                if login := _from_helper(helper, name) if helper else _stored(config, name):
                    return login
        except FileNotFoundError:
            continue
        except (OSError, ValueError, AttributeError, RecursionError):
            raise InputError(f"cannot read the registry logins in {path}. Log in again.") from None
    return RegistryLogin()


def _stored(config: Tree, name: str) -> RegistryLogin | None:
    entry = (config.get("auths") or {}).get(name, {})
    if entry.get("identitytoken"):
        return RegistryLogin(refresh_token=entry["identitytoken"])
    if entry.get("username"):
        return _with_password(entry["username"], entry.get("password", ""))
    encoded = "".join((entry.get("auth") or "").split())  # `base64` wraps long lines
    return RegistryLogin(f"Basic {encoded}") if encoded else None


def _from_helper(helper: str, name: str) -> RegistryLogin | None:
    try:
        command = [f"docker-credential-{helper}", "get"]
        done = subprocess.run(
            command, input=name, capture_output=True, text=True, timeout=HELPER_SECONDS, check=True
        )
        answer = json.loads(done.stdout)
        user, secret = answer["Username"], answer["Secret"]
    except (OSError, subprocess.SubprocessError, ValueError, KeyError, TypeError):
        return None  # a helper that has no login for this host fails
    return RegistryLogin(refresh_token=secret) if user == REFRESH_TOKEN_USER else _with_password(user, secret)


def _with_password(user: str, password: str) -> RegistryLogin:
    return RegistryLogin(f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}")
