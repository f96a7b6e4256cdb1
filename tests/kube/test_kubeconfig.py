"""Kubeconfigs as kubectl reads them. No test here connects."""

import base64
import json
import os
import ssl
import sys

import pytest
import yaml

from aliquot.errors import AliquotError, InputError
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
    """The name that a server sees in the client's certificate."""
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
        ({"users": {"it": SECRET}}, "users must be a list"),
        ({"users": [{"name": "it"}, {"name": "it"}]}, "two users named it"),
        ({"user": {"tokenFile": "absent"}}, "No such file"),
        ({"user": {"client-certificate-data": SECRET}}, "not base64"),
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
