"""Registry logins are found and used as Helm does, against a token service on loopback."""

import base64
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest

from aliquot.artifacts.registry import Registries, RegistryError
from aliquot_lab.pki import Authority
from tests.kube.test_network import DIGEST, serving

STALE = {"auth": base64.b64encode(b"me:stale").decode()}
RIGHT = base64.b64encode(b"me:right").decode()


class TokenRegistry(BaseHTTPRequestHandler):
    """Serves a manifest for an access token, which it gives for the password `right` or the refresh token `fresh`."""

    def do_HEAD(self):
        challenge = f'Bearer realm="https://{self.headers["Host"]}/token",service="mirror"'
        self.answer(self.headers["Authorization"] == "Bearer granted", {"WWW-Authenticate": challenge})

    def do_GET(self):
        self.answer(self.headers["Authorization"] == f"Basic {RIGHT}", body={"token": "granted"})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        wanted = {"grant_type": "refresh_token", "refresh_token": "fresh", "service": "mirror"}
        wanted |= {"scope": "repository:kai/chart:pull", "client_id": form["client_id"]}
        self.answer(form == wanted, body={"access_token": "granted"})

    def answer(self, is_allowed, headers=None, body=None):
        self.send_response_only(200 if is_allowed else 401)
        for name, value in {"Docker-Content-Digest": DIGEST, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body and is_allowed else b"")


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """Return a function that asks the registry for a digest, with this content as Helm's logins."""
    answers = {"password": ("me", "right"), "token": ("<token>", "fresh"), "wrong": ("me", "wrong")}
    for name, (user, secret) in answers.items():
        helper = tmp_path / f"docker-credential-{name}"
        helper.write_text(
            f"#!{sys.executable} -S\nprint({json.dumps({'Username': user, 'Secret': secret})!r})"
        )
        helper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HELM_REGISTRY_CONFIG", str(tmp_path / "logins.json"))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "absent"))
    authority, server = Authority(tmp_path / "pki"), ThreadingHTTPServer(("127.0.0.1", 0), TokenRegistry)
    tls = authority.issue("registry", hosts=["127.0.0.1"]).server_context()
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    host = f"127.0.0.1:{server.server_port}"

    def ask(logins):
        (tmp_path / "logins.json").write_text(json.dumps(logins).replace("HOST", host))
        (digest,) = Registries(authority.cert).digests([f"{host}/kai/chart:1"]).values()
        return digest

    with serving(server):
        yield ask


@pytest.mark.parametrize(
    "logins",
    [
        {"auths": {"HOST": {"auth": RIGHT}}, "credHelpers": {"other.invalid": "wrong"}},
        {"auths": {"HOST": STALE}, "credsStore": "password"},
        {"auths": {"HOST": STALE}, "credsStore": "wrong", "credHelpers": {"HOST": "password"}},
        {"auths": {"HOST": STALE | {"identitytoken": "fresh"}}},
        {"credHelpers": {"HOST": "token"}},
    ],
    ids=["file", "store-beats-file", "helper-beats-store", "identity-token", "helpers-refresh-token"],
)
def test_the_login_that_helm_would_use_is_used(ask, logins):
    assert ask(logins) == DIGEST


@pytest.mark.parametrize(
    "logins",
    [
        {"auths": {"HOST": {"auth": RIGHT}}, "credsStore": "wrong"},
        {"auths": {"HOST": {"identitytoken": "old"}}},
    ],
)
def test_a_login_that_fails_for_helm_fails_here_too(ask, logins):
    with pytest.raises(RegistryError, match="helm registry login"):
        ask(logins)
