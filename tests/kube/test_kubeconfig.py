"""Kubeconfigs are read as kubectl reads them. No test here reaches an API server."""

import base64
import json
import os
import ssl
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest
import yaml

from aliquot.errors import AliquotError, InputError
from aliquot.kube import UnreachableError
from aliquot.kube.credentials import load_credentials
from aliquot_lab.pki import Authority

SERVER = "https://127.0.0.1:1"
SECRET = "hunter2-do-not-print"


def write(path, user=None, cluster=None, name="it", **more):
    config = {
        "current-context": "another",
        "clusters": [{"name": name, "cluster": {"server": SERVER} | (cluster or {})}],
        "users": [{"name": name, "user": user or {}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(config | more))
    return path


def plugin(code, **settings):
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", code]} | settings}


def printing(status):
    return f"import json, os; print(json.dumps({{'status': {status}}}))"


def test_of_several_files_the_first_entry_wins_and_paths_start_beside_their_own_file(tmp_path, monkeypatch):
    first = write(tmp_path / "a" / "config", cluster={"server": "127.0.0.1:2/"}, users=None)
    second = write(tmp_path / "b" / "config", {"tokenFile": "token", "token": "stale"})
    (tmp_path / "b" / "token").write_text("fresh\n")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", first, second])))

    found = load_credentials("it", None)

    assert (found.server, found.authorization) == ("https://127.0.0.1:2", "Bearer fresh")


@pytest.mark.parametrize(
    ("user", "header"),
    [
        ({}, None),
        ({"token": "t"}, "Bearer t"),
        ({"token": "t", "tokenFile": "absent"}, "Bearer t"),
        ({"username": "a", "password": "b"}, "Basic YTpi"),
        (plugin(printing("{'token': os.environ['WHO']}"), env=[{"name": "WHO", "value": "me"}]), "Bearer me"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "e30.e30.c2ln"}}}, "Bearer e30.e30.c2ln"),
    ],
)
def test_each_way_to_log_in(tmp_path, user, header):
    assert load_credentials("it", write(tmp_path / "config", user)).authorization == header


def test_a_plugin_beside_the_file_is_told_of_the_cluster(tmp_path):
    script = tmp_path / "login"
    script.write_text(f"#!{sys.executable}\n" + printing("{'token': os.environ['KUBERNETES_EXEC_INFO']}"))
    script.chmod(0o755)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    user = plugin("", command="./login", args=None, provideClusterInfo=True)

    header = load_credentials(
        "it", write(tmp_path / "config", user, {"extensions": [extension]})
    ).authorization

    assert json.loads(header.removeprefix("Bearer "))["spec"] == {
        "interactive": False,
        "cluster": {"server": SERVER, "config": {"audience": "x"}},
    }


def handshake(authority, client):
    """Return the name that a server sees in the client's certificate."""
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.cert)
    server.verify_mode = ssl.CERT_REQUIRED
    pair = authority.issue("server", hosts=["localhost"])
    server.load_cert_chain(pair.cert, pair.key)
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(down, up, server_hostname="localhost"), server.wrap_bio(up, down, server_side=True)
    for end in ends * 3:
        try:
            end.do_handshake()
        except ssl.SSLWantReadError:
            continue
    return dict(part[0] for part in ends[1].getpeercert()["subject"])["commonName"]


@pytest.mark.parametrize("given", ["inline", "as files", "by a plugin"])
def test_a_client_certificate_reaches_the_server(tmp_path, given):
    authority = Authority(tmp_path / "pki")
    pair = authority.issue("alice")
    files = {"client-certificate": pair.cert, "client-key": pair.key}
    status = {"clientCertificateData": pair.cert.read_text(), "clientKeyData": pair.key.read_text()}
    user = {
        "inline": {
            f"{key}-data": base64.b64encode(path.read_bytes()).decode() for key, path in files.items()
        },
        "as files": {key: str(path.relative_to(tmp_path)) for key, path in files.items()},
        "by a plugin": plugin(printing(status)),
    }[given]
    path = write(tmp_path / "config", user, {"certificate-authority": str(authority.cert)})

    assert handshake(authority, load_credentials("it", path).tls) == "alice"


@pytest.mark.parametrize(
    ("skip", "mode"), [(True, ssl.CERT_NONE), (False, ssl.CERT_REQUIRED), ("false", ssl.CERT_REQUIRED)]
)
def test_the_server_is_verified_unless_the_file_says_not(tmp_path, skip, mode):
    path = write(tmp_path / "config", cluster={"insecure-skip-tls-verify": skip})
    assert load_credentials("it", path).tls.verify_mode == mode


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"name": "its"}, "has no context named it"),
        ({"clusters": []}, "there is no cluster 'it'"),
        ({"users": []}, "there is no user 'it'"),
        ({"users": {"it": SECRET}}, "is not a kubeconfig"),
        ({"users": [{"name": "it"}, {"name": "it"}]}, "two users named it"),
        ({"user": {"tokenFile": "absent"}}, "No such file"),
        ({"user": {"client-certificate-data": SECRET}}, "not base64"),
        ({"user": {"client-certificate": "absent", "token": SECRET}}, "File does not exist"),
        ({"user": {"auth-provider": {"name": "oidc", "config": {"client-secret": SECRET}}}}, "key id-token"),
        ({"users": [{"user": {"token": SECRET}}, {"name": "it"}]}, "is not a kubeconfig"),
        ({"user": plugin("", command="no-such-plugin", installHint="Get\nit.")}, "Get it."),
        ({"user": plugin(f"exit('session expired, token={SECRET}')")}, "exited with 1: session expired"),
        ({"user": plugin(f"print('{SECRET}')")}, "neither a token nor a certificate"),
    ],
)
def test_a_context_that_cannot_be_used_is_explained_without_its_secrets(tmp_path, settings, cause):
    with pytest.raises(AliquotError, match=cause) as caught:
        load_credentials("it", write(tmp_path / "config", **settings))
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "there is no kubeconfig"),
        (f"token: [{SECRET}", "not valid YAML"),
        (SECRET, "is not a kubeconfig"),
    ],
)
def test_a_file_that_is_no_kubeconfig_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "config").write_text(content)
    with pytest.raises(InputError, match=cause) as caught:
        load_credentials("it", tmp_path / "config")
    assert str(tmp_path) in str(caught.value)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(("indent", "encoding"), [("\t", "utf-8"), (2, "utf-16"), (2, "utf-8-sig")])
def test_a_kubeconfig_is_read_as_editors_and_powershell_save_it(tmp_path, indent, encoding):
    path = write(tmp_path / "config", {"token": "abc"})
    path.write_text(json.dumps(yaml.safe_load(path.read_text()), indent=indent), encoding=encoding)

    assert load_credentials("it", path).authorization == "Bearer abc"


def test_a_users_files_are_found_beside_its_own_kubeconfig_and_an_empty_one_is_skipped(tmp_path, monkeypatch):
    authority = Authority(tmp_path / "b")
    pair = authority.issue("alice")
    (tmp_path / "empty").write_text("# nothing yet\n")
    first = write(tmp_path / "a" / "config", cluster={"certificate-authority": "../b/ca.crt"}, users=None)
    second = write(
        tmp_path / "b" / "config", {"client-certificate": pair.cert.name, "client-key": pair.key.name}
    )
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "empty", first, second])))

    assert handshake(authority, load_credentials("it", None).tls) == "alice"


@pytest.mark.parametrize("name", ["", None])
def test_the_current_context_is_never_used(tmp_path, name):
    with pytest.raises(InputError, match="aliquot_context"):
        load_credentials(name, write(tmp_path / "config", name="another"))


@pytest.mark.parametrize("is_valid", [True, False])
def test_no_key_is_left_on_disk(tmp_path, monkeypatch, is_valid):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    authority = Authority(tmp_path / "pki")
    pair, other = authority.issue("alice"), authority.issue("bob")
    files = {"client-certificate-data": pair.cert, "client-key-data": pair.key if is_valid else other.key}
    path = write(
        tmp_path / "config",
        {key: base64.b64encode(file.read_bytes()).decode() for key, file in files.items()},
    )

    for _ in range(2):  # the package remembers the files of the first time
        with nullcontext() if is_valid else pytest.raises(InputError):
            load_credentials("it", path)
        assert list(temporary.iterdir()) == []


def id_token(expiry):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expiry}).encode()).decode().rstrip("=")
    return f"e30.{claims}.c2ln"


FRESH = id_token(2**32)


class Issuer(BaseHTTPRequestHandler):
    """An OIDC issuer that accepts each refresh token once."""

    def do_GET(self):
        self.server.requests.append("discovery")
        self.server.may_answer.wait()
        self.answer(200, {"token_endpoint": f"{self.server.url}/token"})

    def do_POST(self):
        (token,) = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["refresh_token"]
        is_spent = token in self.server.requests
        self.server.requests.append(token)
        tokens = {"access_token": "unused", "id_token": FRESH, "refresh_token": "rotated"}
        self.answer(
            *((400, {"error": "invalid_grant", "error_description": token}) if is_spent else (200, tokens))
        )

    def answer(self, code, document):
        self.send_response_only(code)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@pytest.fixture
def issuer(tmp_path, monkeypatch):
    """Yield a loopback issuer. Its `user` is a public client whose token has expired."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    authority = Authority(tmp_path / "pki")
    with HTTPServer(("127.0.0.1", 0), Issuer) as server:
        tls = authority.issue("issuer", hosts=["127.0.0.1"]).server_context()
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url, server.requests = f"https://127.0.0.1:{server.server_port}", []
        server.config = {
            "client-id": "cli",
            "id-token": id_token(1),
            "refresh-token": SECRET,
            "idp-issuer-url": server.url,
            "idp-certificate-authority": str(authority.cert),
        }
        server.may_answer = threading.Event()
        server.may_answer.set()
        server.user = {"auth-provider": {"name": "oidc", "config": server.config}}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def test_an_oidc_token_is_refreshed_once_and_saved_however_many_log_in(tmp_path, issuer):
    path = write(tmp_path / "config", issuer.user)
    path.chmod(0o600)
    path.write_text(f"{path.read_text()}\n# The user's own comment.\n")
    expected = path.read_text().replace(issuer.config["id-token"], FRESH).replace(SECRET, "rotated")

    with ThreadPoolExecutor(4) as pool:
        headers = set(pool.map(lambda _: load_credentials("it", path).authorization, range(4)))

    assert headers == {f"Bearer {FRESH}"}
    assert issuer.requests == ["discovery", SECRET]
    assert (path.read_text(), path.stat().st_mode & 0o777) == (expected, 0o600)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("old", ["it", '""', "", ">-\n          fol\n          ded"])
def test_saving_a_token_changes_nothing_else_whatever_the_old_one_looks_like(tmp_path, issuer, old, encoding):
    path = write(tmp_path / "config", issuer.user)
    document = yaml.safe_load(path.read_text())
    other = {"name": "other", "user": {"auth-provider": {"name": "oidc", "config": {"id-token": "it"}}}}
    document["users"].insert(0, other)
    text = "# Zoë's\n" + yaml.safe_dump(document).replace(issuer.config["id-token"], old)
    path.write_text(text, encoding=encoding)

    assert load_credentials("it", path).authorization == f"Bearer {FRESH}"

    document["users"][1]["user"]["auth-provider"]["config"] |= {"id-token": FRESH, "refresh-token": "rotated"}
    assert yaml.safe_load(path.read_text(encoding)) == document


def test_a_silent_issuer_is_given_up_on_and_its_late_answer_is_still_saved(tmp_path, issuer, monkeypatch):
    path = write(tmp_path / "config", issuer.user)
    issuer.may_answer.clear()
    with monkeypatch.context() as patch:
        patch.setattr("aliquot.kube.credentials.REFRESH_SECONDS", 0.1)
        with pytest.raises(UnreachableError):
            load_credentials("it", path)

    issuer.may_answer.set()

    assert load_credentials("it", path).authorization == f"Bearer {FRESH}"
    assert issuer.requests == ["discovery", SECRET]


def test_an_issuer_that_cannot_be_verified_gets_no_request(tmp_path, issuer):
    del issuer.config["idp-certificate-authority"]
    with pytest.raises(InputError, match="CERTIFICATE_VERIFY_FAILED"):
        load_credentials("it", write(tmp_path / "config", issuer.user))
    assert issuer.requests == []


def test_a_refused_refresh_is_reported_without_the_token(tmp_path, issuer):
    issuer.requests.append(SECRET)
    with pytest.raises(InputError, match="answered 400") as caught:
        load_credentials("it", write(tmp_path / "config", issuer.user))
    assert SECRET not in str(caught.value)


def test_neither_the_command_line_nor_an_unused_client_imports_the_kubernetes_package():
    code = "import sys, aliquot.cli, aliquot.kube; aliquot.kube.Cluster('it'); print('kubernetes' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_the_proxy_and_the_server_name_are_the_files_own(tmp_path, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:3")
    plain = load_credentials("it", write(tmp_path / "config"))
    settings = {"proxy-url": "http://127.0.0.1:4", "tls-server-name": "api"}
    found = load_credentials("it", write(tmp_path / "config", cluster=settings))
    assert (plain.proxy, found.proxy, found.tls_server_name) == (None, "http://127.0.0.1:4", "api")


def test_a_plugin_that_hangs_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr("aliquot.kube.exec_plugin.SECONDS", 0.1)
    user = plugin("import time; time.sleep(60)", interactiveMode="Never")
    with pytest.raises(UnreachableError):
        load_credentials("it", write(tmp_path / "config", user))
