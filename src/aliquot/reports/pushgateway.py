"""Pushes each cluster's metrics to a Prometheus Pushgateway."""

import base64
import os
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

import urllib3

from aliquot.errors import ClusterError, InputError
from aliquot.reports import metrics
from aliquot.util import network
from aliquot.util.trees import Tree

VARIABLE = "ALIQUOT_PUSHGATEWAY"
JOB = "aliquot-conformance"
SECONDS = 30


@dataclass(frozen=True)
class Pushgateway:
    """This is a Pushgateway's URL, with the `user:password` for it kept apart."""

    url: str
    login: str | None = field(default=None, repr=False)

    @classmethod
    def named(cls, option: str | None) -> "Pushgateway | None":
        """Return the gateway that the option names, or else the environment, which alone may hold a password."""
        if not (url := (option or os.environ.get(VARIABLE, "")).strip()):
            return None
        source = "--pushgateway" if option else VARIABLE
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query:
                raise ValueError
        except ValueError:
            raise InputError(f"{source}: expected a URL such as http://pushgateway:9091") from None
        login, _, host = parts.netloc.rpartition("@")
        if login and option:
            raise InputError(
                f"--pushgateway: anyone can read a command line. Put a URL with a login in {VARIABLE}."
            )
        return cls(f"{parts.scheme}://{host}{parts.path.rstrip('/')}", unquote(login) or None)

    def push(self, cluster: Tree) -> None:
        """Replace the cluster's group, so that a check that has stopped failing leaves no series behind."""
        name = base64.urlsafe_b64encode(cluster["cluster"].encode()).decode()
        url = f"{self.url}/metrics/job/{JOB}/cluster@base64/{name}"
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        if self.login:
            headers["Authorization"] = f"Basic {base64.b64encode(self.login.encode()).decode()}"
        try:
            with network.pool_through(network.proxy_for(url), retries=False, timeout=SECONDS) as pool:
                status = pool.request("PUT", url, metrics.render([cluster]).encode(), headers=headers).status
            cause = None if status < 300 else f"HTTP {status}"
        except (ValueError, urllib3.exceptions.HTTPError, InputError) as error:
            cause = str(error.__cause__ or error)
        if cause:
            raise ClusterError(
                f"{cluster['cluster']}: cannot push its metrics to {self.url}: {cause}. Check the URL and the login."
            )
