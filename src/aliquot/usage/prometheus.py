"""A client for instant queries of Prometheus's HTTP API, which Thanos, Mimir and VictoriaMetrics also serve."""

import base64
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import urllib3

from aliquot.errors import ClusterError, InputError
from aliquot.reports.text import one_line
from aliquot.upstream.exporters import TENANT_HEADER
from aliquot.util import network
from aliquot.util.masking import MASK, scrub

URL_VARIABLE, TOKEN_VARIABLE = "ALIQUOT_PROMETHEUS", "ALIQUOT_PROMETHEUS_TOKEN"
TENANT_VARIABLE = "ALIQUOT_PROMETHEUS_TENANT"
CLUSTER_NAME = "{cluster}"
"""In the URL, the tenant or a label's value, this stands for the cluster's name in the inventory."""

_LABEL = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(?![~=])(.*)")
_LONGEST_DETAIL = 200


class PrometheusError(ClusterError):
    """Prometheus gave no whole answer. The message holds no secret."""


class Series(NamedTuple):
    """One element of a query's result."""

    labels: Mapping[str, str]
    value: float


@dataclass(frozen=True)
class Prometheus:
    """A server, how to log in to it, and the labels that select one cluster's series there."""

    origin: str
    """The scheme, host and port. No other part of the URL is ever shown, since any may hold a secret."""
    target: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    labels: Mapping[str, str]
    seconds: float

    @classmethod
    def named(cls, option: str, labels: Sequence[str], seconds: float) -> Self:
        """Return the server that the option names, or if it is empty, the environment."""
        url = (option or os.environ.get(URL_VARIABLE, "")).strip()
        try:
            parts = urlsplit(url)
            login, _, host = parts.netloc.rpartition("@")
            # A password with a bare /, ? or # in it would pass for the host and its port.
            is_cut = "@" in parts.path + parts.query + parts.fragment
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or is_cut:
                raise ValueError
            if re.search(r"[^!-~]", host + parts.path + parts.query):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{'--prometheus' if option else URL_VARIABLE}: expected a URL such as http://prometheus:9090, "
                "with any special characters percent-encoded"
            ) from None
        headers = _headers(login)
        secrets = [login.rpartition(":")[2], headers.get("Authorization", "").partition(" ")[2], parts.query]
        secrets += [unquote(secrets[0]), *(value for _, value in parse_qsl(parts.query))]
        target = f"{parts.path.rstrip('/')}/api/v1/query?{parts.query}".removesuffix("?")
        hidden = tuple(sorted(filter(None, secrets), key=len, reverse=True))
        return cls(f"{parts.scheme}://{host}", target, headers, hidden, dict(map(_label, labels)), seconds)

    def for_cluster(self, name: str) -> Self:
        """Return the client with the cluster's name in place of CLUSTER_NAME."""

        def filled(texts: Mapping[str, str], value: str) -> dict[str, str]:
            return {key: text.replace(CLUSTER_NAME, value) for key, text in texts.items()}

        quoted = quote(name, safe="")
        return replace(
            self,
            origin=self.origin.replace(CLUSTER_NAME, quoted),
            target=self.target.replace(CLUSTER_NAME, quoted),
            headers=filled(self.headers, quoted),
            labels=filled(self.labels, name),
        )

    def selector(self, metric: str, *matchers: str) -> str:
        """Return the PromQL that selects the cluster's series of a metric."""
        labels = {"__name__": metric, **self.labels}
        equal = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items())
        return "{" + ",".join([*equal, *matchers]) + "}"

    def query(self, expression: str, at: float) -> list[Series]:
        """Return the result of a query at a Unix time, or raise PrometheusError."""
        form = urlencode({"query": expression, "time": f"{at:.3f}", "timeout": f"{math.ceil(self.seconds)}s"})
        url = self.origin + self.target
        headers = {**self.headers, "Content-Type": "application/x-www-form-urlencoded"}
        try:
            # No redirect is followed. It would lose the query, and usually leads to a login page.
            with network.pool_through(network.proxy_for(url), retries=False, timeout=self.seconds) as pool:
                response = pool.request("POST", url, form.encode(), headers=headers)
        except (ValueError, urllib3.exceptions.HTTPError, InputError) as error:
            raise self._failure(str(error.__cause__ or error)) from None
        if response.status >= 300:
            raise self._failure(f"HTTP {response.status}{_stated_error(response.data)}")
        try:
            answer = json.loads(response.data)
            # Thanos and remote reads warn when a store is missing, and a peak may be in that store.
            if warnings := answer.get("warnings"):
                raise self._failure(f"its answer may be partial: {warnings[0]}")
            return [
                Series(dict(each["metric"]), float(each["value"][1])) for each in answer["data"]["result"]
            ]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._failure("its answer is not that of Prometheus's API") from None

    def _failure(self, cause: str) -> PrometheusError:
        for secret in self.secrets:
            cause = cause.replace(secret, MASK)
        return PrometheusError(f"{self.origin}: {one_line(scrub(cause))[:_LONGEST_DETAIL]}")


def _headers(login: str) -> dict[str, str]:
    headers = {}
    for variable, name, prefix in (
        (TOKEN_VARIABLE, "Authorization", "Bearer "),
        (TENANT_VARIABLE, TENANT_HEADER, ""),
    ):
        if value := os.environ.get(variable, "").strip():
            if re.search(r"[^!-~]", value):
                raise InputError(f"{variable}: expected one word of ASCII, with no prefix such as Bearer")
            headers[name] = prefix + value
    if login and "Authorization" in headers:
        raise InputError(f"the URL of Prometheus has a login, and {TOKEN_VARIABLE} is set. Give only one.")
    if login:
        user, _, password = map(unquote, login.partition(":"))
        headers["Authorization"] = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
    return headers


def _label(text: str) -> tuple[str, str]:
    if not (match := _LABEL.fullmatch(text.strip())):
        raise InputError(f"--prometheus-label {text}: expected NAME=VALUE, such as cluster={CLUSTER_NAME}")
    return match[1], match[2].strip("\"'")


def _stated_error(body: bytes) -> str:
    """Return the reason in Prometheus's own form of error. A proxy's page is not quoted."""
    try:
        return f", {json.loads(body)['error']}"
    except (ValueError, LookupError, TypeError):
        return ""
