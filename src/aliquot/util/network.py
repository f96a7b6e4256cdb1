"""Chooses proxies and verifies servers as kubectl and Helm do, so that aliquot reaches whatever they reach."""

import ipaddress
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies_environment

import urllib3

from aliquot.errors import InputError

_DEFAULT_PORTS = {"http": 80, "https": 443}
_SOCKS_SCHEMES = ("socks5", "socks5h")


def verifying_like_go(tls: ssl.SSLContext) -> ssl.SSLContext:
    """Return the context, made to trust an intermediate CA and one that lacks the extensions of RFC 5280."""
    tls.verify_flags = (tls.verify_flags | ssl.VERIFY_X509_PARTIAL_CHAIN) & ~ssl.VERIFY_X509_STRICT
    return tls


def proxy_for(url: str) -> str | None:
    """Return the environment's proxy for a URL. The system's settings are never read.

    The rules are those of golang/net, http/httpproxy/proxy.go. Python's own differ in most of them.
    """
    address = urlsplit(url)
    host, port = (address.hostname or "").lower(), address.port or _DEFAULT_PORTS.get(address.scheme)
    proxy = _variable(f"{address.scheme}_proxy")
    is_loopback = host == "localhost" or ((number := _ip_address(host)) is not None and number.is_loopback)
    if is_loopback or any(_excludes(entry, host, port) for entry in _variable("no_proxy").lower().split(",")):
        return None
    return proxy or None


def pool_through(proxy: str | None, **options: Any) -> urllib3.PoolManager:
    """Return a pool of connections that go through a proxy with its login, or with None go direct."""
    if not proxy:
        return urllib3.PoolManager(**options)
    address = _parse_proxy(proxy)
    place = address.netloc.rpartition("@")[2]
    user, password = unquote(address.username or ""), unquote(address.password or "")
    if address.scheme in _SOCKS_SCHEMES:
        # PySocks is slow to import, and few users need it.
        from urllib3.contrib.socks import SOCKSProxyManager

        # Go leaves it to the proxy to resolve names, under either scheme.
        return SOCKSProxyManager(f"socks5h://{place}", user or None, password or None, **options)
    login = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}", proxy_basic_auth_encoding="utf-8")
    return urllib3.ProxyManager(
        f"{address.scheme}://{place}", proxy_headers=login if user else None, **options
    )


def without_login(url: str) -> tuple[str, str | None]:
    """Return a URL without its `user:password@`, and that login, decoded, if it has one."""
    scheme, separator, rest = url.partition("://") if "://" in url else ("", "", url)
    login, _, place = rest.rpartition("@")
    if re.match(r"(\[.*\]|[^:/]*)(:[0-9]+)?/", login):  # That is a host and a path, so the @ is in the path.
        return url, None
    return f"{scheme}{separator}{place}", unquote(login) or None


@contextmanager
def without_system_proxies() -> Iterator[None]:
    """Keep libraries from asking macOS for its proxies, which can kill a forked process such as Ansible's worker.

    They ask only if the environment has no proxy variable at all.
    """
    is_needed = not getproxies_environment()
    if is_needed:
        os.environ["no_proxy"] = "localhost"
    try:
        yield
    finally:
        if is_needed:
            os.environ.pop("no_proxy", None)


def _variable(name: str) -> str:
    return (os.environ.get(name.upper()) or os.environ.get(name) or "").strip()


def _parse_proxy(proxy: str) -> SplitResult:
    with suppress(ValueError):  # Its text would quote the password.
        address = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        is_whole = (
            address.hostname
            and address.port != 0
            and "@" not in address.path + address.query + address.fragment
        )
        if is_whole and address.scheme in (*_DEFAULT_PORTS, *_SOCKS_SCHEMES):
            return address
    raise InputError(
        f"cannot use the proxy {without_login(proxy)[0]}. Write HTTPS_PROXY, or the kubeconfig's proxy-url, as "
        "http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT, with any / ? # in its password percent-encoded."
    )


def _ip_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def _excludes(entry: str, host: str, port: int | None) -> bool:
    """Return whether one entry of NO_PROXY matches a server."""
    entry, number = entry.strip(), _ip_address(host)
    if entry == "*":
        return True
    if "/" in entry:
        with suppress(ValueError):
            return number is not None and number in ipaddress.ip_network(entry, strict=False)
        return False
    name, _, wanted_port = (
        entry.rpartition(":") if ":" in entry and not _ip_address(entry) else (entry, "", "")
    )
    if not name or wanted_port not in ("", str(port)):
        return False
    if (listed := _ip_address(name.strip("[]"))) is not None or number is not None:
        return listed == number
    domain = name.removeprefix("*") if name.startswith("*.") else name
    return host.endswith(domain) if domain.startswith(".") else host == domain or host.endswith(f".{domain}")
