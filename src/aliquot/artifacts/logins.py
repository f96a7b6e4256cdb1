"""Reads registry credentials from where `helm registry login` and `docker login` keep them."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

from aliquot.errors import InputError
from aliquot.util.trees import Tree

HELPER_SECONDS = 30
_DOCKER_HUB = "https://index.docker.io/v1/"


def basic_login(host: str) -> str | None:
    """Return the value of an Authorization header for this registry, if the user has logged in to it."""
    names = (_DOCKER_HUB, host, "registry-1.docker.io") if host == "docker.io" else (host, f"https://{host}")
    for path in _files():
        try:
            config = json.loads(path.read_text())
            for name in names:
                if encoded := _stored(config, name) or _from_helper(config, name):
                    return f"Basic {''.join(encoded.split())}"  # `base64` wraps long lines
        except FileNotFoundError:
            continue
        except (OSError, ValueError, AttributeError):
            raise InputError(f"cannot read the registry logins in {path}. Log in again.") from None
    return None


def _files() -> list[Path]:
    usual = Path.home() / ("Library/Preferences" if sys.platform == "darwin" else ".config")
    # Source: helm/helm@v4.2.0 pkg/helmpath/lazypath.go pkg/cli/environment.go
    helm = os.environ.get("HELM_CONFIG_HOME") or Path(os.environ.get("XDG_CONFIG_HOME") or usual, "helm")
    return [
        Path(os.environ.get("HELM_REGISTRY_CONFIG") or Path(helm, "registry/config.json")),
        Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json"),
    ]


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
