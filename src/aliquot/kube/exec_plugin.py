"""Runs the program that a kubeconfig names for its credentials, such as `aws eks get-token`.

The `kubernetes` package has its own runner, which we do not use. It has no timeout, ignores `interactiveMode`, and
only logs a failure, unmasked, after which requests go out with no token.
"""

import json
import logging
import os
import select
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager

from kubernetes.config.kube_config import FileOrData

from aliquot.kube import background
from aliquot.kube.failures import UnreachableError
from aliquot.kube.kubeconfig import Context
from aliquot.util.logs import tell_user
from aliquot.util.masking import scrub
from aliquot.util.trees import Tree, dig

SECONDS = 120
"""The timeout of a plugin that has no terminal at which to prompt."""
_PROMPT_SECONDS = 0.5
"""After this much silence, a line with no end is shown too."""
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
    stderr: list[str] = []

    def relay(line: str) -> None:
        stderr.append(scrub(line, settings))
        tell_user(f"{command}: {stderr[-1]}")

    try:
        with _relayed(relay) as pipe:
            done = subprocess.run(
                [folder / command if os.sep in command else command, *map(str, settings.get("args") or [])],
                stdin=None if at_terminal else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if at_terminal else pipe,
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
        said = " ".join(" ".join(stderr).split())
        raise failure(f"exited with {done.returncode}: {said[-_MAX_STDERR_CHARACTERS:]}".rstrip(": "))
    try:
        status: Tree = dig(json.loads(done.stdout), "status", {})
    except ValueError:
        status = {}
    if not (dig(status, "token") or (dig(status, "clientCertificateData") and dig(status, "clientKeyData"))):
        raise failure("gave neither a token nor a certificate with its key")
    return status


@contextmanager
def _relayed(show: Callable[[str], None]) -> Iterator[int]:
    """Yield a pipe whose lines are shown as they come, since a plugin may print a device code and wait for its use."""
    source, sink = os.pipe()
    has_ended = threading.Event()

    def follow() -> None:
        pending, is_open = b"", True
        while is_open:
            is_ready = bool(select.select([source], [], [], _PROMPT_SECONDS)[0])
            chunk = os.read(source, 65536) if is_ready else b""
            # A browser that the plugin started may keep the pipe open.
            is_open = bool(chunk) or not (is_ready or has_ended.is_set())
            *lines, pending = (pending + (chunk or b"\n")).split(b"\n")
            for line in filter(bytes.strip, lines):
                show(line.decode(errors="replace").rstrip())
        os.close(source)

    follower = background.start(follow)
    try:
        yield sink
    finally:
        os.close(sink)
        has_ended.set()
        wait([follower], 2 * _PROMPT_SECONDS)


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
