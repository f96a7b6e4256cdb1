"""From a kubeconfig context to an address, a TLS context and a token."""

import base64
import ssl
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from aliquot.kube import exec_plugin
from aliquot.kube.kubeconfig import Context, Section, find_context


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None
    authorization: str | None = field(repr=False)


def load_credentials(name: str, kubeconfig: Path | None) -> Credentials:
    """Read one named context, running its exec plugin if it has one."""
    context = find_context(name, kubeconfig)
    cluster, user = context.cluster, context.user
    try:
        token = _token_of_provider(context) or _stored_token(user)
        certificate, key = user.pem("client-certificate"), user.pem("client-key")
        if not token and user.settings.get("exec"):
            status = exec_plugin.run(context)
            token = status.get("token")
            if status.get("clientCertificateData"):
                certificate, key = (
                    status[each].encode() for each in ("clientCertificateData", "clientKeyData")
                )
        tls = _tls_context(cluster, certificate, key)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise context.unusable(error) from None
    server = str(cluster.text("server")).rstrip("/")
    return Credentials(
        server=server if "://" in server else f"https://{server}",
        tls=tls,
        tls_server_name=cluster.text("tls-server-name"),
        proxy=cluster.text("proxy-url"),
        authorization=f"Bearer {token.strip()}" if token else _basic(user),
    )


def _stored_token(user: Section) -> str | None:
    """The file comes first, since something may be renewing it."""
    path = user.text("tokenFile")
    if path and ((user.folder / path).exists() or not user.text("token")):
        return (user.folder / path).read_text()
    return user.text("token")


def _basic(user: Section) -> str | None:
    if not (name := user.text("username")):
        return None
    return "Basic " + base64.b64encode(f"{name}:{user.text('password') or ''}".encode()).decode()


def _token_of_provider(context: Context) -> str | None:
    """An `auth-provider`, which exec plugins have replaced, is left to the kubernetes package. That is slow to load."""
    if not context.user.settings.get("auth-provider"):
        return None
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException, kube_config

    only_the_provider = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": context.cluster.text("server")}}],
        "users": [{"name": "it", "user": {"auth-provider": context.user.settings["auth-provider"]}}],
    }
    settings = type.__call__(Configuration)
    try:
        kube_config.KubeConfigLoader(only_the_provider, "it").load_and_set(settings)
    except ConfigException as error:
        raise context.unusable(error) from None
    header: str = settings.api_key.get("BearerToken") or settings.api_key.get("authorization") or ""
    return header.removeprefix("Bearer ") or None


def _tls_context(cluster: Section, certificate: bytes | None, key: bytes | None) -> ssl.SSLContext:
    authority = cluster.pem("certificate-authority")
    tls = ssl.create_default_context(cadata=authority.decode("ascii", errors="ignore") if authority else None)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # older cluster CAs lack extensions that Python 3.13 asks for
    if cluster.settings.get("insecure-skip-tls-verify") is True:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if certificate:
        with tempfile.NamedTemporaryFile(prefix="aliquot-") as chain:  # ssl takes a key only from a file
            chain.write(b"\n".join([certificate, key or b""]))
            chain.flush()
            tls.load_cert_chain(chain.name, password="")
    return tls
