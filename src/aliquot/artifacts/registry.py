"""Asks OCI registries which digest a tag points to."""

import hashlib
import json
import re
import ssl
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from aliquot.artifacts.logins import basic_login
from aliquot.errors import AliquotError, InputError

SECONDS = 30
_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"
)


class RegistryError(AliquotError):
    """A registry could not be asked. That says nothing about what it holds."""


class Registries:
    """A client for any OCI registry, with the user's logins and an optional extra CA."""

    def __init__(self, ca_file: Path | None) -> None:
        self._tls = ssl.create_default_context()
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
            except HTTPError as refusal:
                if refusal.code != 401:
                    raise
                challenge = refusal.headers.get("WWW-Authenticate", "")
            return self._fetch_digest(url, self._authorize(challenge, host, repository))
        except HTTPError as error:
            advice = f" Log in with `helm registry login {host}`." if error.code in (401, 403) else ""
            raise RegistryError(f"{host} answers {error.code} for {reference}.{advice}") from None
        except ValueError:  # its text may quote a header
            raise RegistryError(
                f"cannot ask {host} for {reference}: the login or its answer is malformed."
            ) from None
        except (OSError, HTTPException) as error:
            raise RegistryError(
                f"cannot ask {host} for {reference}: {getattr(error, 'reason', error)}."
            ) from None

    def _fetch_digest(self, url: str, authorization: str | None) -> str | None:
        """Return the digest of the manifest at a URL. It tries HEAD first, since Docker Hub counts a GET as a pull."""
        try:
            with urlopen(
                _request(url, authorization, "HEAD"), timeout=SECONDS, context=self._tls
            ) as response:
                if digest := response.headers.get("Docker-Content-Digest"):
                    return str(digest)
            with urlopen(_request(url, authorization), timeout=SECONDS, context=self._tls) as response:
                return f"sha256:{hashlib.sha256(response.read()).hexdigest()}"
        except HTTPError as error:
            if error.code != 404:
                raise
            return None

    def _authorize(self, challenge: str, host: str, repository: str) -> str | None:
        login = basic_login(host)
        if not challenge.lower().startswith("bearer"):
            return login
        terms = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not terms.get("realm", "").startswith("https://"):
            raise RegistryError(f"{host} names no token service with TLS, so the login is not sent.")
        query = urlencode({"service": terms.get("service", host), "scope": f"repository:{repository}:pull"})
        url = f"{terms['realm']}{'&' if '?' in terms['realm'] else '?'}{query}"
        with urlopen(_request(url, login), timeout=SECONDS, context=self._tls) as response:
            grant = json.load(response)
        return f"Bearer {grant.get('token') or grant.get('access_token')}"


def split(reference: str) -> tuple[str, str, str]:
    """Return a reference's host, its repository, and its digest or else its tag."""
    named, _, digest = reference.partition("@")
    host, _, path = named.partition("/")
    repository, _, tag = path.partition(":")
    return host, repository, digest or tag or "latest"


def _request(url: str, authorization: str | None, method: str = "GET") -> Request:
    request = Request(url, headers={"Accept": f"{_MANIFESTS}, application/json"}, method=method)
    if authorization:
        request.add_unredirected_header("Authorization", authorization)
    return request
