"""Asks OCI registries which digest a tag points to."""

import hashlib
import re
import ssl
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import urllib3

from aliquot.artifacts.logins import find_login
from aliquot.errors import AliquotError, InputError
from aliquot.util import network
from aliquot.util.masking import scrub

SECONDS = 30
_ONLY_REDIRECTS = urllib3.Retry(total=None, connect=0, read=0, other=0, status=0, redirect=5)
"""urllib3 drops the login when a redirect leads to another host."""
_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"
)


class RegistryError(AliquotError):
    """A registry could not be asked. That says nothing about what it holds."""


class _RefusalError(Exception):
    """A registry or its token service answered with an error."""

    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self.status, self.challenge = response.status, response.headers.get("WWW-Authenticate", "")


class Registries:
    """A client for any OCI registry, with the user's logins and an optional extra CA."""

    def __init__(self, ca_file: Path | None) -> None:
        self._tls = network.verifying_like_go(ssl.create_default_context())
        try:
            if ca_file:
                self._tls.load_verify_locations(ca_file)
        except OSError:
            raise InputError(f"aliquot_registry_ca_file: {ca_file} holds no PEM certificate.") from None

    def digests(self, references: Iterable[str]) -> dict[str, str | None]:
        """Return each reference's digest, or None where its registry does not have it."""
        wanted = list(references)
        with ThreadPoolExecutor(6) as pool:
            return dict(zip(wanted, pool.map(self._digest, wanted), strict=True))

    def _digest(self, reference: str) -> str | None:
        host, repository, version = split(reference)
        server = "registry-1.docker.io" if host == "docker.io" else host
        url = f"https://{server}/v2/{repository}/manifests/{version}"
        try:
            try:
                return self._fetch_digest(url, None)
            except _RefusalError as refusal:
                if refusal.status != 401:
                    raise
                challenge = refusal.challenge
            return self._fetch_digest(url, self._authorize(challenge, host, repository))
        except _RefusalError as error:
            advice = f" Log in with `helm registry login {host}`." if error.status in (401, 403) else ""
            raise RegistryError(f"{host} answers {error.status} for {reference}.{advice}") from None
        except (ValueError, AttributeError):  # its text may quote a header
            raise RegistryError(
                f"cannot ask {host} for {reference}: the login or its answer is malformed."
            ) from None
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", None) or error
            raise RegistryError(
                f"cannot ask {host} for {reference}: {scrub(str(cause.__cause__ or cause))}."
            ) from None

    def _fetch_digest(self, url: str, authorization: str | None) -> str | None:
        """Return the digest of the manifest at a URL. It tries HEAD first, since Docker Hub counts a GET as a pull."""
        try:
            if digest := self._send("HEAD", url, authorization).headers.get("Docker-Content-Digest"):
                return digest
            return f"sha256:{hashlib.sha256(self._send('GET', url, authorization).data).hexdigest()}"
        except _RefusalError as error:
            if error.status != 404:
                raise
            return None

    def _authorize(self, challenge: str, host: str, repository: str) -> str | None:
        login = find_login(host)
        if not challenge.lower().startswith("bearer"):
            return login.authorization
        terms = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not (realm := terms.get("realm", "")).startswith("https://"):
            raise RegistryError(f"{host} names no token service with TLS, so the login is not sent.")
        wanted = {"service": terms.get("service", host), "scope": f"repository:{repository}:pull"}
        if login.refresh_token:
            form = {
                "grant_type": "refresh_token",
                "refresh_token": login.refresh_token,
                "client_id": "aliquot",
            }
            grant = self._send("POST", realm, None, form | wanted).json()
        else:
            url = f"{realm}{'&' if '?' in realm else '?'}{urlencode(wanted)}"
            grant = self._send("GET", url, login.authorization).json()
        return f"Bearer {grant.get('token') or grant.get('access_token')}"

    def _send(
        self, method: str, url: str, authorization: str | None, form: dict[str, str] | None = None
    ) -> urllib3.BaseHTTPResponse:
        """Return a successful response. A form holds a secret, and so follows no redirect."""
        headers = {"Accept": f"{_MANIFESTS}, application/json"}
        headers |= {"Authorization": authorization} if authorization else {}
        with network.pool_through(network.proxy_for(url), ssl_context=self._tls, timeout=SECONDS) as pool:
            response = (
                pool.request(method, url, fields=form, headers=headers, encode_multipart=False, retries=False)
                if form
                else pool.request(method, url, headers=headers, retries=_ONLY_REDIRECTS)
            )
        if response.status >= 300:
            raise _RefusalError(response)
        return response


def split(reference: str) -> tuple[str, str, str]:
    """Return a reference's host, its repository, and its digest or else its tag."""
    named, _, digest = reference.partition("@")
    host, _, path = named.partition("/")
    repository, _, tag = path.partition(":")
    return host, repository, digest or tag or "latest"
