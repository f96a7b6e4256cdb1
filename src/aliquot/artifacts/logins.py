"""Reads registry credentials from where `helm registry login` and `docker login` keep them."""

import base64
import json
import subprocess

from aliquot.errors import InputError
from aliquot.upstream.credential_files import registry_login_files
from aliquot.util.trees import Tree

HELPER_SECONDS = 30
_DOCKER_HUB = "https://index.docker.io/v1/"


def basic_login(host: str) -> str | None:
    """Return the value of an Authorization header for this registry, if the user has logged in to it."""
    names = (_DOCKER_HUB, host, "registry-1.docker.io") if host == "docker.io" else (host, f"https://{host}")
    for path in registry_login_files():
        try:
            config = json.loads(path.read_text())
            for name in names:
                if encoded := _stored(config, name) or _from_helper(config, name):
                    return f"Basic {''.join(encoded.split())}"  # `base64` wraps long lines
        except FileNotFoundError:
            continue
        except (OSError, ValueError, AttributeError, RecursionError):
            raise InputError(f"cannot read the registry logins in {path}. Log in again.") from None
    return None


def _stored(config: Tree, name: str) -> str | None:
    entry = (config.get("auths") or {}).get(name, {})
    return (
        _encode(entry["username"], entry.get("password", "")) if entry.get("username") else entry.get("auth")
    )


def _from_helper(config: Tree, name: str) -> str | None:
    if not (helper := (config.get("credHelpers") or {}).get(name) or config.get("credsStore")):
        return None
    try:
        command = [f"docker-credential-{helper}", "get"]
        done = subprocess.run(
            command, input=name, capture_output=True, text=True, timeout=HELPER_SECONDS, check=True
        )
        answer = json.loads(done.stdout)
        return _encode(answer["Username"], answer["Secret"])
    except (OSError, subprocess.SubprocessError, ValueError, KeyError):
        return None  # a helper that has no login for this host fails


def _encode(user: str, password: str) -> str:
    return base64.b64encode(f"{user}:{password}".encode()).decode()
