"""Proxies, certificates, impersonation and login plugins work as they do in kubectl. Every server is on loopback."""

import base64
import json
import select
import socket
import ssl
import threading
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
from cryptography import x509

from aliquot.artifacts.registry import Registries, RegistryError
from aliquot.errors import InputError
from aliquot.kube import Cluster, RetryPolicy, UnreachableError
from aliquot.kube.credentials import load_credentials
from aliquot.util import network
from aliquot.util.logs import show_notices
from aliquot_lab.pki import Authority
from tests.kube.test_kubeconfig import FRESH, SECRET, id_token, plugin, printing, write

HOST = "api.cluster.invalid"
"""No resolver knows this name, so only the test's proxy can reach it."""
DIGEST = "sha256:" + "0" * 64


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch):
    for name in urllib.request.getproxies_environment():
        monkeypatch.delenv(f"{name}_proxy", raising=False)
        monkeypatch.delenv(f"{name}_proxy".upper(), raising=False)


class Echo(BaseHTTPRequestHandler):
    """Answers as an API server, a registry and an OIDC issuer at once, and with the request's headers."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        endpoint = f"https://{self.headers['Host']}/token"
        body = {"headers": self.headers.items(), "token_endpoint": endpoint, "id_token": FRESH}
        self.send_response_only(401 if self.path == "/expired" else 200)
        self.send_header("Docker-Content-Digest", DIGEST)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() * (self.command != "HEAD"))

    do_HEAD = do_POST = do_GET


class Proxy(StreamRequestHandler):
    """An HTTP and SOCKS5 proxy that wants the login me:p@ss, and leads every name to one loopback port."""

    rbufsize = 0

    def handle(self):
        if self.socks() if self.rfile.read(1) == b"\x05" else self.connect():
            with socket.create_connection(("127.0.0.1", self.server.target)) as onward, suppress(OSError):
                ends = {self.request: onward, onward: self.request}
                while data := (source := select.select(list(ends), [], [])[0][0]).recv(65536):
                    ends[source].sendall(data)

    def connect(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        is_known = base64.b64encode(b"me:p@ss") in head
        self.wfile.write(b"HTTP/1.1 %b\r\n\r\n" % (b"200 OK" if is_known else b"407 Login Required"))
        return is_known

    def socks(self):
        def counted(skip=0):
            return self.rfile.read(self.rfile.read(skip + 1)[-1])

        counted()
        self.wfile.write(b"\x05\x02")
        login = counted(skip=1), counted()
        self.wfile.write(b"\x01\x00")
        name, _ = counted(skip=4), self.rfile.read(2)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return (login, name) == ((b"me", b"p@ss"), HOST.encode())


@contextmanager
def serving(server):
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def intermediate_authority(folder):
    """Return a CA whose own certificate is signed by a root that nobody is given, and names no key usage."""
    root, authority = Authority(folder / "root", "root"), Authority(folder / "pki", "intermediate")
    builder = root._builder(authority._name, authority._key)
    root._sign(builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), True), authority.cert)
    return authority


@pytest.fixture
def echo(tmp_path):
    """Yield a TLS server under an intermediate CA. `cluster` is its kubeconfig entry, and `proxy` leads to it."""
    authority = intermediate_authority(tmp_path)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
    tls = authority.issue("echo", hosts=["127.0.0.1", HOST]).server_context()
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    with ExitStack() as stack:
        proxy = stack.enter_context(serving(ThreadingTCPServer(("127.0.0.1", 0), Proxy)))
        proxy.target, server.proxy = server.server_port, f"127.0.0.1:{proxy.server_address[1]}"
        server.ca, server.place = authority.cert, f"127.0.0.1:{server.server_port}"
        server.cluster = {"server": f"https://{server.place}", "certificate-authority": str(server.ca)}
        yield stack.enter_context(serving(server))


def headers_sent(path):
    with Cluster("it", path) as cluster:
        return [tuple(pair) for pair in cluster.read("/version")["headers"]]


def oidc_user(echo, place):
    config = {"client-id": "cli", "id-token": id_token(1), "refresh-token": SECRET}
    config |= {"idp-issuer-url": f"https://{place}", "idp-certificate-authority": str(echo.ca)}
    return {"auth-provider": {"name": "oidc", "config": config}}


@pytest.mark.parametrize(
    ("no_proxy", "server", "is_proxied"),
    [
        ("", "api.example.com", True),
        ("", "localhost:6443", False),
        ("", "127.0.0.2", False),
        ("", "[::1]:6443", False),
        ("", "127.example.com", True),
        ("*", "api.example.com", False),
        ("example.com", "example.com", False),
        ("other.org, EXAMPLE.com", "API.example.com", False),
        ("example.com", "badexample.com", True),
        (".example.com", "api.example.com", False),
        (".example.com", "example.com", True),
        ("*.example.com", "api.example.com", False),
        ("*.example.com", "example.com", True),
        ("api.example.com:443", "api.example.com", False),
        ("api.example.com:443", "api.example.com:6443", True),
        ("10.0.0.0/8", "10.1.2.3:6443", False),
        ("10.0.0.0/8", "11.1.2.3", True),
        ("10.0.0.0/8,10.0.0.0/99,:,", "api.example.com", True),
        ("10.1.2.3", "10.1.2.3:6443", False),
        ("2.3", "10.1.2.3", True),
        ("10.1.2.3:443", "10.1.2.3:6443", True),
        ("fd00::/8", "[fd00::1]:6443", False),
        ("fd00::1", "[fd00:0::1]", False),
        ("[fd00::1]:6443", "[fd00::1]:6443", False),
    ],
)
def test_no_proxy_means_what_it_means_in_go(monkeypatch, no_proxy, server, is_proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert network.proxy_for(f"https://{server}") == ("proxy:3128" if is_proxied else None)


def test_only_the_schemes_own_variable_counts_and_upper_case_first(monkeypatch):
    for name in ("ALL_PROXY", "HTTP_PROXY"):
        monkeypatch.setenv(name, name)
    assert network.proxy_for("https://a") is None
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, name)
        assert network.proxy_for("https://a") == name


@pytest.mark.parametrize("scheme", ["", "http://", "socks5://"])
def test_the_cluster_the_issuer_and_a_registry_are_reached_through_a_proxy_that_wants_a_login(
    tmp_path, monkeypatch, echo, scheme
):
    if scheme == "socks5://":
        pytest.importorskip("socks")
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}me:p%40ss@{echo.proxy}")
    path = write(tmp_path / "config", oidc_user(echo, HOST), echo.cluster | {"server": f"https://{HOST}"})

    sent = dict(headers_sent(path))

    assert (sent["Authorization"], sent.get("Proxy-Authorization")) == (f"Bearer {FRESH}", None)
    assert Registries(echo.ca).digests([f"{HOST}/a:1"]) == {f"{HOST}/a:1": DIGEST}


def test_the_kubeconfigs_proxy_is_used_whatever_no_proxy_says(tmp_path, monkeypatch, echo):
    monkeypatch.setenv("NO_PROXY", "*")
    cluster = echo.cluster | {"server": f"https://{HOST}", "proxy-url": f"http://me:p%40ss@{echo.proxy}"}
    assert ("Host", HOST) in headers_sent(write(tmp_path / "config", cluster=cluster))


def test_a_refused_proxy_login_fails_at_once_and_is_not_shown(tmp_path, monkeypatch, echo):
    monkeypatch.setenv("HTTPS_PROXY", f"me:{SECRET}@{echo.proxy}")
    path = write(tmp_path / "config", cluster=echo.cluster | {"server": f"https://{HOST}"})
    with pytest.raises(UnreachableError, match=f"proxy {echo.proxy}: .*login") as cluster_error:
        Cluster("it", path, RetryPolicy(600)).read("/version")
    with pytest.raises(RegistryError, match="407") as registry_error:
        Registries(echo.ca).digests([f"{HOST}/a:1"])
    assert SECRET not in f"{cluster_error.value} {registry_error.value}"


@pytest.mark.parametrize(
    "proxy", ["ftp://me:{}@127.0.0.1", "me:{}@127.0.0.1:x", "http://me:{}/x@127.0.0.1:1"]
)
def test_a_proxy_that_is_no_url_is_named_without_its_password(proxy):
    with pytest.raises(InputError, match=r"127\.0\.0\.1") as caught:
        network.pool_through(proxy.format(SECRET))
    assert SECRET not in str(caught.value)


def test_the_system_is_never_asked_for_proxies_as_it_would_crash_a_worker_on_macos(
    tmp_path, monkeypatch, echo
):
    def as_on_macos(*_):
        return urllib.request.getproxies_environment() or pytest.fail("_scproxy was called")

    for name in ("getproxies", "proxy_bypass"):
        monkeypatch.setattr(urllib.request, name, as_on_macos)
    monkeypatch.setattr("kubernetes.client.configuration.getproxies", as_on_macos)

    assert headers_sent(write(tmp_path / "config", oidc_user(echo, echo.place), echo.cluster))
    assert Registries(echo.ca).digests([f"{echo.place}/a:1"])
    assert network.proxy_for(f"https://{HOST}") is None
    with network.without_system_proxies():
        assert as_on_macos()
    assert not urllib.request.getproxies_environment()


def test_certificates_are_verified_as_in_go_and_still_verified(tmp_path, echo):
    strict = ssl.create_default_context()
    strict.verify_flags |= ssl.VERIFY_X509_STRICT  # as from Python 3.13
    assert not network.verifying_like_go(strict).verify_flags & ssl.VERIFY_X509_STRICT
    stranger = Authority(tmp_path / "stranger").cert
    with pytest.raises(UnreachableError, match="CERTIFICATE_VERIFY_FAILED"):
        headers_sent(
            write(tmp_path / "config", cluster=echo.cluster | {"certificate-authority": str(stranger)})
        )
    with pytest.raises(RegistryError, match="CERTIFICATE_VERIFY_FAILED"):
        Registries(stranger).digests([f"{echo.place}/a:1"])


def test_impersonation_is_sent_as_kubectl_sends_it(tmp_path, echo):
    user = {"token": "t", "as": "ann", "as-uid": 7, "as-groups": ["ops", "gpu"]}
    user["as-user-extra"] = {"example.com/reason": ["ticket", "night"]}

    sent = headers_sent(write(tmp_path / "config", user, echo.cluster))

    assert [pair for pair in sent if pair[0].startswith("Impersonate")] == [
        ("Impersonate-User", "ann"),
        ("Impersonate-Uid", "7"),
        ("Impersonate-Group", "ops"),
        ("Impersonate-Group", "gpu"),
        ("Impersonate-Extra-example.com%2Freason", "ticket"),
        ("Impersonate-Extra-example.com%2Freason", "night"),
    ]


@pytest.mark.parametrize("user", [{"as-groups": ["ops"]}, {"as": "ann", "as-groups": "ops"}])
def test_impersonation_that_kubectl_refuses_is_refused(tmp_path, user):
    with pytest.raises(InputError, match="as-groups"):
        load_credentials("it", write(tmp_path / "config", user))


@pytest.mark.parametrize("password", [SECRET, f"a@{SECRET}", f"a/{SECRET}"])
def test_a_login_in_the_servers_url_is_sent_and_never_shown(tmp_path, echo, password):
    path = write(
        tmp_path / "config", cluster=echo.cluster | {"server": f"https://me:{password}@{echo.place}"}
    )
    basic = f"Basic {base64.b64encode(f'me:{password}'.encode()).decode()}"
    assert ("Authorization", basic) in headers_sent(path)
    with pytest.raises(UnreachableError, match=echo.place) as caught:
        Cluster("it", path, RetryPolicy(0)).read("/expired")
    assert SECRET not in str(caught.value)


def test_a_new_login_does_not_follow_the_kubeconfig_to_another_cluster_at_the_same_address(tmp_path, echo):
    with Cluster("it", write(tmp_path / "config", cluster=echo.cluster), RetryPolicy(0)) as cluster:
        cluster.read("/version")
        write(
            tmp_path / "config",
            cluster=echo.cluster | {"certificate-authority": str(tmp_path / "root/ca.crt")},
        )
        with pytest.raises(UnreachableError, match="the kubeconfig has changed"):
            cluster.read("/expired")


@pytest.mark.parametrize("end", ["\\n", ""])
def test_a_plugins_device_code_is_shown_while_the_plugin_waits_for_it(tmp_path, monkeypatch, end):
    monkeypatch.setattr("aliquot.kube.exec_plugin.SECONDS", 30)
    entered, shown = tmp_path / "entered", []
    code = (
        f"import os, sys, time\nprint('token={SECRET} Enter WDJB-MJHT', end='{end}', file=sys.stderr, flush=True)\n"
        f"while not os.path.exists({str(entered)!r}): time.sleep(0.01)\n" + printing({"token": "t"})
    )
    show_notices(lambda line: (shown.append(line), entered.touch()))

    found = load_credentials("it", write(tmp_path / "config", plugin(code, interactiveMode="Never")))

    assert found.authorization == "Bearer t"
    assert ["WDJB-MJHT" in line and SECRET not in line for line in shown] == [True]
