"""Runs the program that a kubeconfig names for its credentials, such as `aws eks get-token`.

The `kubernetes` package has its own runner, which we do not use. It has no timeout, ignores `interactiveMode`, and
only logs a failure, unmasked, after which requests go out with no token.
"""

import json
import logging
import os
import subprocess
import sys

from kubernetes.config.kube_config import FileOrData

from aliquot.kube.failures import UnreachableError
from aliquot.kube.kubeconfig import Context
from aliquot.util.masking import scrub
from aliquot.util.trees import Tree, dig

SECONDS = 120
"""The timeout of a plugin that has no terminal at which to prompt."""
_MAX_STDERR_CHARACTERS = 400
_SHOWN_TO_PLUGINS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
# Source: kubernetes/client-go@v0.34.3 pkg/apis/clientauthentication/types.go
_EXTENSION = "client.authentication.k8s.io/exec"

_log = logging.getLogger(__name__)


def run(context: Context) -> Tree:
    """Run the context's plugin and return the status of its ExecCredential. No error quotes that output."""
    settings, folder = context.user["exec"], context.user_file.parent
    if not (command := str(dig(settings, "command", ""))):
        raise context.unusable("its exec plugin has no command")

    def failure(cause: str) -> UnreachableError:  # not an InputError, as the user's session may just be over
        heading = f"cannot log in to the API server of context {context.name}"
        return UnreachableError(f"{heading}: its exec plugin {command} {cause}")

    at_terminal = settings.get("interactiveMode") != "Never" and _has_terminal()
    _log.debug("running the exec plugin %s of context %s", command, context.name)
    try:
        done = subprocess.run(
            [folder / command if os.sep in command else command, *map(str, settings.get("args") or [])],
            stdin=None if at_terminal else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if at_terminal else subprocess.PIPE,
            cwd=folder,
            env=_environment(context, settings, at_terminal=at_terminal),
            timeout=None if at_terminal else SECONDS,
            check=False,
        )
    except OSError as error:
        hint = " ".join(str(settings.get("installHint") or "").split())
        cause = f"cannot run its exec plugin {command}: {error.strerror}. {hint}"
        raise context.unusable(cause.strip()) from None
    except subprocess.TimeoutExpired:
        raise failure(f"gave no answer in {SECONDS} s") from None
    if done.returncode != 0:
        stderr = scrub(" ".join((done.stderr or b"").decode(errors="replace").split()), settings)
        raise failure(f"exited with {done.returncode}: {stderr[-_MAX_STDERR_CHARACTERS:]}".rstrip(": "))
    try:
        status: Tree = dig(json.loads(done.stdout), "status", {})
    except ValueError:
        status = {}
    if not (dig(status, "token") or (dig(status, "clientCertificateData") and dig(status, "clientKeyData"))):
        raise failure("gave neither a token nor a certificate with its key")
    return status


def _has_terminal() -> bool:
    try:
        return sys.stdin.isatty() and sys.stderr.isatty()
    except (AttributeError, ValueError):  # Ansible's workers have closed their input
        return False


def _environment(context: Context, settings: Tree, *, at_terminal: bool) -> dict[str, str]:
    spec: Tree = {"interactive": at_terminal}
    if settings.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(context.cluster)
    request = {"apiVersion": settings.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    own = {str(dig(entry, "name")): str(dig(entry, "value", "")) for entry in settings.get("env") or []}
    # Source: kubernetes/client-go@v0.34.3 plugin/pkg/client/auth/exec/exec.go
    return os.environ | own | {"KUBERNETES_EXEC_INFO": json.dumps(request, default=str)}


def _cluster_info(cluster: Tree) -> Tree:
    info = {key: cluster[key] for key in _SHOWN_TO_PLUGINS if key in cluster}
    if authority := FileOrData(cluster, "certificate-authority").as_data():
        info["certificate-authority-data"] = authority
    for extension in cluster.get("extensions", []):
        if dig(extension, "name") == _EXTENSION:
            info["config"] = extension.get("extension")
    return info
