"""Refreshes the tokens of a kubeconfig's `oidc` auth provider.

The `kubernetes` package can too, but it asks the issuer without a proxy's login, a timeout or verification.
"""

import base64
import json
import ssl
import time
from pathlib import Path
from urllib.parse import quote_plus

import urllib3

from aliquot.kube.connection import CONNECT_SECONDS
from aliquot.util import network
from aliquot.util.trees import Tree, dig

PROVIDER = "oidc"
_EARLY_SECONDS = 10
"""A token that expires this soon is refreshed, as kubectl does."""
_TIMEOUT = urllib3.Timeout(connect=CONNECT_SECONDS, read=300)


class RefreshError(Exception):
    """The issuer gave no new token. The message holds no secret."""


def current_tokens(config: Tree, folder: Path) -> dict[str, str]:
    """Return the `id-token` and any `refresh-token` to use now. A relative path in the config starts at `folder`."""
    if _is_valid(str(config.get("id-token") or "")):
        return {"id-token": config["id-token"]}
    if missing := [key for key in ("refresh-token", "idp-issuer-url", "client-id") if not config.get(key)]:
        raise RefreshError(
            f"its key id-token holds no valid token, and it has no {missing[0]} to get one. Log in again"
        )
    authority, data = config.get("idp-certificate-authority"), config.get("idp-certificate-authority-data")
    tls = network.verifying_like_go(
        ssl.create_default_context(
            cafile=folder / authority if authority and not data else None,
            cadata=base64.b64decode(data).decode() if data else None,
        )
    )
    issuer = str(config["idp-issuer-url"]).rstrip("/")
    _, discovered = _ask("GET", f"{issuer}/.well-known/openid-configuration", tls)
    if not (endpoint := dig(discovered, "token_endpoint")):
        raise RefreshError("its OIDC issuer names no token endpoint. Check idp-issuer-url")
    client, secret = str(config["client-id"]), str(config.get("client-secret") or "")
    form = {"grant_type": "refresh_token", "refresh_token": str(config["refresh-token"]), "client_id": client}
    basic = urllib3.make_headers(basic_auth=f"{quote_plus(client)}:{quote_plus(secret)}") if secret else {}
    status, grant = _ask("POST", endpoint, tls, form, basic)
    if secret and status in (400, 401):  # Some issuers take the client's secret only in the form.
        status, grant = _ask("POST", endpoint, tls, form | {"client_secret": secret})
    if not dig(grant, "id_token"):
        raise RefreshError(
            f"its OIDC issuer answered {status} to the refresh, with no id-token. Log in again"
        )
    return {
        "id-token": grant["id_token"],
        "refresh-token": grant.get("refresh_token") or form["refresh_token"],
    }


def _is_valid(token: str) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return bool(claims.get("exp", float("inf")) > time.time() + _EARLY_SECONDS)
    except (AttributeError, IndexError, TypeError, ValueError):
        return False


def _ask(
    method: str,
    url: str,
    tls: ssl.SSLContext,
    form: dict[str, str] | None = None,
    headers: dict[str, str] | None = None,
) -> tuple[int, Tree]:
    """Return the status and the JSON of the issuer's answer. Nothing is sent twice, or on to another address."""
    with network.pool_through(
        network.proxy_for(url), ssl_context=tls, retries=False, timeout=_TIMEOUT
    ) as pool:
        response = pool.request_encode_body(method, url, form, headers, encode_multipart=False)
    try:
        return response.status, response.json()
    except ValueError:
        return response.status, {}
