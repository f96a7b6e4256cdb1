"""Runs Helm 3 or 4 against one cluster."""

import logging
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from aliquot.errors import AliquotError, InputError
from aliquot.helm import packages
from aliquot.helm.chart_cache import ChartCache
from aliquot.helm.manifests import chart_crds, parse_manifests
from aliquot.kube import Cluster
from aliquot.model.spec import GPU_FRACTIONING, OWN_CHARTS, Component, Spec
from aliquot.resources import CHARTS
from aliquot.upstream import pins
from aliquot.upstream.catalog import UPSTREAM, mirrored
from aliquot.util import helm_yaml, versions
from aliquot.util.masking import scrub
from aliquot.util.trees import Tree

OLDEST = "v3.17.0"
"""The first Helm with --take-ownership."""
_OFFLINE_SECONDS = 180
_GO_SETTINGS = {"GOGC": "400"}
"""Helm ends soon and holds little, so collecting its garbage less often saves a fifth of its CPU time."""
# Source: helm/helm@v4.2.0 pkg/cli/environment.go pkg/cmd/root.go
_REDIRECTING_VARIABLES = ("HELM_KUBE", "HELM_NAMESPACE", "HELM_DRIVER", "HELM_DEBUG")
"""These would send Helm to another cluster or store than ours, or make it print the values."""
# Source: helm/helm@v4.2.0 pkg/registry/client.go pkg/cmd/template.go
# Unconfirmed: the rest are the prefixes of log lines. One that is missed only makes an error longer.
_NOISE = re.compile(r"(WARNING: |Pulled: |Digest: |level=(INFO|WARN)|[IW][0-9]{4} |Use --debug)")
# Helm has one exit status for every failure. A failure with other wording is not tried again, and is reported as it is.
# Source: helm/helm@v4.2.0 pkg/kube/client.go
# Source: kubernetes/apimachinery@v0.34.3 pkg/api/errors/errors.go
# Source: kubernetes/apiserver@v0.34.3 pkg/server/filters/waitgroup.go pkg/server/filters/priority-and-fairness.go
# Source: kubernetes/client-go@v0.34.3 plugin/pkg/client/auth/exec/exec.go
# Unconfirmed: the words of Go's network errors and of etcd were not looked up in their files.
_API_TROUBLE = re.compile(
    r"cluster unreachable|connection (refused|reset)|broken pipe|\bEOF\b|i/o timeout|handshake timeout|http2: "
    r"|closed (idle|network) connection|etcdserver: |apiserver (is shutting down|not ready)|too many requests"
    r"|an error on the server|Internal error occurred|unable to (handle the request|return a response)"
    r"|did not complete within|Unauthorized|to provide credentials|getting credentials",
    re.IGNORECASE,
)

_log = logging.getLogger(__name__)


class HelmError(AliquotError):
    """Helm failed. The message is Helm's own, less any secret."""

    @property
    def is_api_trouble(self) -> bool:
        """Return whether the API server failed, as opposed to refusing one of the chart's objects."""
        # Source: kubernetes/apiserver@v0.34.3 pkg/util/webhook/error.go
        return bool(_API_TROUBLE.search(str(self))) and not re.search(r'webhook "', str(self))

    @property
    def is_only_unrecorded(self) -> bool:
        """Return whether an upgrade did all of its work, and failed only at recording its success."""
        # Source: helm/helm@v4.2.0 pkg/cmd/upgrade.go pkg/storage/driver/secrets.go
        return str(self).startswith("UPGRADE FAILED: update: failed to update")


class ChangedChartError(AliquotError):
    """A chart is not the one that the pin set locks."""


class Helm:
    """The `helm` program, bound to a Spec's cluster and registry. With no cache, each use of a chart pulls it."""

    def __init__(
        self, spec: Spec, chart_cache: ChartCache | None = None, cluster: Cluster | None = None
    ) -> None:
        """With `cluster`, whose identity the caller has checked, Helm writes only to that client's server."""
        program = shutil.which(spec.helm)
        if program is None:
            raise InputError(
                f"cannot run {spec.helm}. Install Helm 3.17 or later, or set aliquot_helm to its path."
            )
        self._program = program
        self._spec = spec
        self._chart_cache = chart_cache
        self._cluster = cluster

    @cached_property
    def version(self) -> str:
        output = self._cached(self._program, lambda: self._run("version", "--template={{.Version}}").encode())
        return output.decode().strip()

    def address(self, component: Component) -> str:
        """Return where a component's chart comes from, for messages."""
        return " ".join(self._source(component)).removeprefix("--repo=")

    @contextmanager
    def chart(self, component: Component) -> Iterator[Path]:
        """Yield the component's chart at its pinned version, unpacked in a temporary folder."""
        if component.name in OWN_CHARTS:
            yield CHARTS / OWN_CHARTS[component.name]
            return
        with self.pulled(component) as (chart, _):
            yield chart

    @contextmanager
    def pulled(self, component: Component) -> Iterator[tuple[Path, str]]:
        """Yield an upstream chart's folder and digest. Raise ChangedChartError if the pins lock another digest."""
        with TemporaryDirectory(prefix="aliquot-chart-") as folder:
            package, key = Path(folder, "chart.tgz"), f"{self.address(component)} {component.version}"
            package.write_bytes(self._cached(key, lambda: self._pull(component)))
            digest, name = packages.digest_of(package), pins.chart_key(component)
            if self._spec.digests and (locked := self._spec.digests.charts.get(name, digest)) != digest:
                raise ChangedChartError(
                    f"the chart {name} has changed: {self._spec.pins} locks {locked}, but "
                    f"{self.address(component)} serves {digest}"
                )
            try:
                chart = packages.unpack(package, Path(folder))
            except ValueError as error:
                raise HelmError(f"the package of {name} cannot be unpacked: {error}") from None
            yield chart, digest

    def render(self, component: Component, chart: Path, values: Tree, kubernetes: str, *flags: str) -> str:
        """Return the chart's objects and hooks as YAML, without contacting the cluster."""
        target = [f"--namespace={component.namespace}", f"--kube-version={kubernetes}"]
        return self._run("template", component.release, str(chart), *target, *flags, values=values)

    def crds(self, component: Component, chart: Path, values: Tree, kubernetes: str) -> list[Tree]:
        """Return the chart's CRDs that Helm would install with these values, so none of a disabled subchart."""
        rendered = parse_manifests(self.render(component, chart, values, kubernetes, "--include-crds"))
        return [crd for crd in chart_crds(chart) if crd in rendered]

    def install_or_upgrade(
        self, component: Component, chart: Path, values: Tree, seconds: int, *, take_ownership: bool = False
    ) -> None:
        """Run the chart's hooks and apply it with exactly these values. Readiness is left to the gates."""
        options = [
            "--install",
            "--reset-values",
            f"--timeout={seconds}s",
            f"--namespace={component.namespace}",
        ]
        if not versions.below(self.version, "v4.0.0"):
            # As Helm 3 applies, so that a hand edit cannot cause a conflict.
            options.append("--server-side=false")
            if component.name == GPU_FRACTIONING:
                # Otherwise Helm 4 applies the hook's config onto the one that it is still deleting, and both go.
                options.append("--wait=legacy")
        if take_ownership:
            options.append("--take-ownership")
        try:
            self._write("upgrade", component.release, str(chart), *options, values=values)
        except HelmError as error:
            # Helm has just created the chart's CRDs, and nothing else; a busy API server did not list them yet.
            # Source: kubernetes/cli-runtime@v0.34.3 pkg/resource/mapper.go
            if "ensure CRDs are installed first" not in str(error):
                raise
            self._write("upgrade", component.release, str(chart), *options, values=values)

    def uninstall(self, release: str, namespace: str, seconds: int) -> None:
        """Uninstall a release and keep its records, which Helm would purge even after a hook that did not start."""
        options = [f"--timeout={seconds}s", "--keep-history", f"--namespace={namespace}"]
        self._write("uninstall", release, *options)

    def _cached(self, key: str, fetch: Callable[[], bytes]) -> bytes:
        return self._chart_cache.get(key, fetch) if self._chart_cache else fetch()

    def _pull(self, component: Component) -> bytes:
        ca_option = [f"--ca-file={self._spec.registry_ca_file}"] if self._spec.registry_ca_file else []
        with TemporaryDirectory(prefix="aliquot-chart-") as folder:
            version = f"--version={component.version}"
            self._run("pull", *self._source(component), version, f"--destination={folder}", *ca_option)
            (package,) = Path(folder).iterdir()
            return package.read_bytes()

    def _source(self, component: Component) -> list[str]:
        upstream = UPSTREAM[component.name]
        if upstream.repository and not self._spec.registry:
            return [f"--repo={upstream.repository}", upstream.chart_name]
        return [f"oci://{mirrored(upstream.chart, self._spec.registry)}"]

    def _write(self, *arguments: str, values: Tree | None = None) -> None:
        """Run Helm against the cluster. Left to itself it would read the kubeconfig again, and trust what it finds."""
        if self._cluster is None:
            kubeconfig = [f"--kubeconfig={self._spec.kubeconfig}"] if self._spec.kubeconfig else []
            self._run(
                *arguments, f"--kube-context={self._spec.context}", *kubeconfig, values=values, seconds=None
            )
            return
        with self._cluster.pinned_kubeconfig() as target:
            self._run(*arguments, values=values, seconds=None, target=target)

    def _run(
        self,
        *arguments: str,
        values: Tree | None = None,
        seconds: int | None = _OFFLINE_SECONDS,
        target: Mapping[str, str] | None = None,
    ) -> str:
        """Run Helm and return its output. Values go to its standard input, never to the command line or a file."""
        environment = _GO_SETTINGS | {
            name: text for name, text in os.environ.items() if not name.startswith(_REDIRECTING_VARIABLES)
        }
        arguments += () if values is None else ("--values=-",)
        began = time.monotonic()
        _log.debug("helm %s", scrub(" ".join(arguments)))
        try:
            done = subprocess.run(
                [self._program, *arguments],
                input="" if values is None else helm_yaml.as_input(values),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env={**environment, **(target or {})},
                timeout=seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise HelmError(f"helm {arguments[0]} gave no answer in {seconds} s") from None
        _log.debug("helm %s -> exit %d in %.1f s", arguments[0], done.returncode, time.monotonic() - began)
        if done.returncode != 0:
            stderr = " ".join(line.strip() for line in done.stderr.splitlines() if not _NOISE.match(line))
            message = scrub(stderr, values).strip().removeprefix("Error: ")
            raise HelmError(message or f"exit status {done.returncode}")
        return done.stdout
