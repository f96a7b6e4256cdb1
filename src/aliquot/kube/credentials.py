"""Turns a kubeconfig context into a server address, a TLS context and an Authorization header.

The `kubernetes` package does the work. Each comment here marks where it differs from kubectl, or is less safe.
"""

import base64
import binascii
import fcntl
import logging
import os
import re
import shutil
import ssl
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import urllib3
from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import KubeConfigLoader

from aliquot.errors import AliquotError
from aliquot.kube import background, exec_plugin, oidc
from aliquot.kube.connection import Credentials
from aliquot.kube.failures import UnreachableError
from aliquot.kube.kubeconfig import Context, find_context, with_provider_settings
from aliquot.util import network
from aliquot.util.masking import scrub
from aliquot.util.trees import Tree

REFRESH_SECONDS = 60

_log = logging.getLogger(__name__)
_KEY_FILES_LOCK = threading.Lock()
"""The package shares its temporary files among threads."""


def load_credentials(name: str, kubeconfig: Path | None) -> Credentials:
    """Return the credentials of one named context, after running its exec plugin or refreshing its token."""
    context = find_context(name, kubeconfig)
    server, login = network.without_login(str(context.cluster["server"]))
    # The package loads no certificate for a server that has no scheme.
    cluster = context.cluster | {"server": server if "://" in server else f"https://{server}"}
    try:
        user = _logged_in_user(context)
        impersonation = tuple(_impersonation(context))
        # It writes keys to files and removes them at exit, which Ansible's workers never reach.
        with _KEY_FILES_LOCK, TemporaryDirectory(prefix="aliquot-") as folder:
            loaded = _load(cluster, user, folder=folder)
            tls = _tls_context(loaded, cluster)
    except AliquotError:
        raise
    except Exception as error:  # it passes on whatever the libraries below it raise
        raise context.unusable(_describe(error)) from None
    # Go sends the login in a URL if the request has no other.
    authorization = _authorization(loaded) or (login and f"Basic {base64.b64encode(login.encode()).decode()}")
    return Credentials(
        loaded.host, tls, loaded.tls_server_name, loaded.proxy or None, authorization, impersonation, context
    )


def _impersonation(context: Context) -> Iterator[tuple[str, str]]:
    """Yield the headers for the user's `as` settings, which the package drops."""
    user = context.user
    groups, extra = user.get("as-groups", []), user.get("as-user-extra", {})
    if not (isinstance(extra, dict) and all(isinstance(each, list) for each in (groups, *extra.values()))):
        raise context.unusable("as-groups, and each entry of as-user-extra, must be a list")
    if "as" not in user and (groups or extra or "as-uid" in user):
        raise context.unusable(
            "it has as-uid, as-groups or as-user-extra, but no user to impersonate in `as`"
        )
    # Source: kubernetes/client-go@v0.34.3 transport/round_trippers.go
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in groups]
    headers += [(f"Impersonate-Extra-{quote(key, safe='')}", each) for key in extra for each in extra[key]]
    # Go sends UTF-8, and http.client encodes a header as Latin-1.
    yield from ((name, str(value).encode().decode("latin-1")) for name, value in headers if value is not None)


def _logged_in_user(context: Context) -> Tree:
    """Return the context's user, with its auth provider and exec plugin replaced by what they give."""
    user = {key: value for key, value in context.user.items() if key not in ("auth-provider", "exec")}
    if "auth-provider" in context.user and (token := _provider_token_in_time(context)):
        return user | {"token": token}
    if "tokenFile" in user and Path(user["tokenFile"]).exists():
        user.pop("token", None)  # the package prefers it to the file, which something may be renewing
    if "exec" in context.user and not user.keys() & {"token", "tokenFile"}:
        status = exec_plugin.run(context)
        if status.get("token"):
            user["token"] = status["token"]
        if status.get("clientCertificateData"):
            user["client-certificate-data"] = base64.b64encode(status["clientCertificateData"].encode())
            user["client-key-data"] = base64.b64encode(status["clientKeyData"].encode())
    return {"password": ""} | user  # the package ignores a username that has none


def _provider_token_in_time(context: Context) -> str | None:
    """Return the auth provider's token, or raise UnreachableError if refreshing it takes too long."""
    # The thread goes on after the timeout, so that it still saves a late answer.
    token = background.start(lambda: _provider_token(context))
    if not wait([token], REFRESH_SECONDS).done:
        raise UnreachableError(
            f"cannot log in to the API server of context {context.name}: its auth provider did not refresh the "
            f"token in {REFRESH_SECONDS} s. Check that this machine can reach the provider's issuer."
        )
    return token.result()


def _provider_token(context: Context) -> str | None:
    """Return the auth provider's token. One that has expired is refreshed, and saved for kubectl and Helm."""
    path = context.user_file.resolve()
    with _locked(path.parent):  # A refresh token may work only once.
        # Another process may have refreshed it meanwhile.
        provider = find_context(context.name, Path(context.source)).user["auth-provider"]
        stored = provider.get("config") or {}
        if provider.get("name") != oidc.PROVIDER:
            with network.without_system_proxies():
                header = _authorization(_load({}, {"auth-provider": provider}))
            return header and header.removeprefix("Bearer ")
        tokens = oidc.current_tokens(stored, context.user_file.parent)
        if renewed := {key: new for key, new in tokens.items() if stored.get(key) != new}:
            _replace_tokens(path, context.user_name, renewed)
    return tokens["id-token"]


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold a `flock` on a folder, where its file system allows one."""
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _replace_tokens(path: Path, user: str, renewed: Mapping[str, str]) -> None:
    """Replace a user's tokens in a kubeconfig's text, atomically. The package would rewrite every other value too."""
    try:
        content = with_provider_settings(path.read_bytes(), user, renewed)
        with TemporaryDirectory(dir=path.parent) as private:
            (copy := Path(private, path.name)).write_bytes(content)
            shutil.copymode(path, copy)
            copy.replace(path)
    except OSError as error:
        _log.warning("Could not save the refreshed token in %s: %s", path, error.strerror)


def _load(cluster: Tree, user: Tree, *, folder: str | None = None) -> Configuration:
    """Run the package's loader on this cluster and user alone, so that it can choose no other."""
    parts = {"context": {"cluster": "only", "user": "only"}, "cluster": cluster, "user": user}
    document = {f"{kind}s": [{"name": "only", kind: settings}] for kind, settings in parts.items()}
    loaded = Configuration(proxy="", no_proxy="")  # `Connection` reads the environment's proxies itself
    KubeConfigLoader(document, "only", temp_file_path=folder).load_and_set(loaded)
    return loaded


def _authorization(loaded: Configuration) -> str | None:
    return " ".join(loaded.api_key.get("BearerToken", "").split()) or None  # it keeps a file's last newline


def _tls_context(loaded: Configuration, cluster: Tree) -> ssl.SSLContext:
    tls = network.verifying_like_go(ssl.create_default_context(cafile=loaded.ssl_ca_cert))
    if cluster.get("insecure-skip-tls-verify") is True:  # the package takes the text "false" for true
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if loaded.cert_file:
        tls.load_cert_chain(loaded.cert_file, loaded.key_file, password="")
    return tls


def _describe(error: Exception) -> str:
    """Return the cause of a failed login without the user's entry, which the package's errors can quote."""
    if isinstance(error, binascii.Error):
        return "a certificate or key in it is not base64"
    if isinstance(error, OSError | oidc.RefreshError | urllib3.exceptions.HTTPError):
        return scrub(str(error))
    # Source: kubernetes-client/python@v37.0.3 kubernetes/base/config/kube_config.py
    safe = re.search(r"^File does not exist: .*|Expected key \S+|process returned \d+", str(error))
    return (
        safe[0]
        if safe and isinstance(error, ConfigException)
        else f"logging in raised {type(error).__name__}"
    )
