"""From a kubeconfig context to an address, a TLS context and a token."""

import os
import ssl
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, kube_config

from aliquot.errors import InputError
from aliquot.problems import did_you_mean


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None
    authorization: str | None = field(repr=False)


def load_credentials(context: str, kubeconfig: Path | None) -> Credentials:
    """Read one named context, running its exec plugin if it has one. The current context is never used."""
    source = str(kubeconfig or os.environ.get("KUBECONFIG") or Path.home() / ".kube" / "config")
    # The library passes keys around as temporary files, and removes them only at a normal exit, which
    # Ansible's workers never make. Here they last until they are in the TLS context.
    with tempfile.TemporaryDirectory(prefix="aliquot-") as scratch:
        settings = type.__call__(Configuration)
        try:
            merged = kube_config.KubeConfigMerger(source).config
            if merged is None:
                raise InputError(f"aliquot_kubeconfig: there is no kubeconfig at {source}")
            names = [entry["name"] for entry in merged.safe_get("contexts") or []]
            if context not in names:
                raise InputError(
                    f"aliquot_context: {source} has no context named {context}.{did_you_mean(context, names)}"
                )
            kube_config.KubeConfigLoader(merged, context, temp_file_path=scratch).load_and_set(settings)
            tls = _tls_context(settings)
        except yaml.YAMLError:
            raise InputError(f"aliquot_kubeconfig: {source} is not valid YAML") from None
        except (ConfigException, OSError, TypeError, ValueError) as error:
            raise InputError(
                f"aliquot_kubeconfig: cannot use context {context} of {source}: {error}"
            ) from None
        finally:
            kube_config._cleanup_temp_files()
    return Credentials(
        server=settings.host.rstrip("/"),
        tls=tls,
        tls_server_name=settings.tls_server_name,
        proxy=settings.proxy,
        authorization=settings.api_key.get("BearerToken") or settings.api_key.get("authorization"),
    )


def _tls_context(settings: Configuration) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # older cluster CAs lack extensions that Python 3.13 asks for
    if not settings.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    return tls
