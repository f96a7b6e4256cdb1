"""Running the program that a kubeconfig names for its credentials, such as `aws eks get-token`."""

import base64
import json
import os
import subprocess
import sys

from aliquot.kube.failures import UnreachableError
from aliquot.kube.kubeconfig import Context
from aliquot.util.masking import scrub
from aliquot.util.trees import Tree, dig

SECONDS = 120
"""For a plugin that has no terminal at which to ask."""
_LONGEST_COMPLAINT = 400
_SHOWN_TO_PLUGINS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
# Source: kubernetes/client-go@v0.34.3 pkg/apis/clientauthentication/types.go
_EXTENSION = "client.authentication.k8s.io/exec"


def run(context: Context) -> Tree:
    """The status of its ExecCredential. What it prints is a secret, and so is in no error."""
    settings = context.user.settings["exec"]
    if not isinstance(settings, dict) or not (command := str(settings.get("command") or "")):
        raise context.unusable("its exec plugin has no command")
    program = context.user.folder / command if os.sep in command else command
    at_terminal = settings.get("interactiveMode") != "Never" and _has_terminal()
    try:
        done = subprocess.run(
            [program, *map(str, settings.get("args") or [])],
            stdin=None if at_terminal else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if at_terminal else subprocess.PIPE,
            cwd=context.user.folder,
            env=_environment(context, settings, at_terminal=at_terminal),
            timeout=None if at_terminal else SECONDS,
            check=False,
        )
    except OSError as error:
        hint = " ".join(str(settings.get("installHint") or "").split())
        raise context.unusable(
            f"cannot run its exec plugin {command}: {error.strerror}. {hint}".strip()
        ) from None
    except subprocess.TimeoutExpired:
        raise _failure(context, f"its exec plugin {command} gave no answer in {SECONDS} s") from None
    if done.returncode != 0:
        said = scrub(" ".join((done.stderr or b"").decode(errors="replace").split()), settings)
        raise _failure(
            context,
            f"its exec plugin {command} exited with {done.returncode}: {said[-_LONGEST_COMPLAINT:]}".rstrip(
                ": "
            ),
        )
    try:
        status: Tree = dig(json.loads(done.stdout), "status", {})
    except ValueError:
        status = {}
    if not (dig(status, "token") or (dig(status, "clientCertificateData") and dig(status, "clientKeyData"))):
        raise _failure(
            context, f"its exec plugin {command} gave neither a token nor a certificate with its key"
        )
    return status


def _failure(context: Context, cause: str) -> UnreachableError:
    """The kubeconfig may be right, and its user's session over."""
    return UnreachableError(f"cannot log in to the API server of context {context.name}: {cause}")


def _has_terminal() -> bool:
    try:
        return sys.stdin.isatty() and sys.stderr.isatty()
    except (AttributeError, ValueError):  # Ansible's workers have closed their input
        return False


def _environment(context: Context, settings: Tree, *, at_terminal: bool) -> dict[str, str]:
    spec: Tree = {"interactive": at_terminal}
    if settings.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(context)
    request = {"apiVersion": settings.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    own = {str(dig(entry, "name")): str(dig(entry, "value", "")) for entry in settings.get("env") or []}
    # Source: kubernetes/client-go@v0.34.3 plugin/pkg/client/auth/exec/exec.go
    return os.environ | own | {"KUBERNETES_EXEC_INFO": json.dumps(request, default=str)}


def _cluster_info(context: Context) -> Tree:
    settings = context.cluster.settings
    info = {key: settings[key] for key in _SHOWN_TO_PLUGINS if key in settings}
    if authority := context.cluster.pem("certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in settings.get("extensions") or []:
        if dig(extension, "name") == _EXTENSION:
            info["config"] = extension.get("extension")
    return info
