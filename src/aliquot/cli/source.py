"""This module reads the snapshot that `-i INV --cluster NAME`, `--context NAME` or `--from FILE` names."""

import re
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass

from aliquot.cluster.facts import Facts
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.errors import InputError, RefusedError
from aliquot.kube import ApiError, Cluster
from aliquot.model.spec import Spec
from aliquot.util.wording import some
from aliquot.why.dump import read_dump
from aliquot.why.snapshot import Snapshot


@dataclass(frozen=True)
class Source:
    """A snapshot and where it came from."""

    name: str
    """The cluster, the context or the files."""
    snapshot: Snapshot
    spec: Spec | None = None


def read_source(arguments: Namespace, gather: Callable[[Cluster, Spec | None], Snapshot]) -> Source:
    """Return the snapshot from the files that the arguments name, or by calling `gather` on their cluster."""
    if bool(arguments.cluster) == bool(arguments.files or arguments.context is not None):
        raise InputError("name one source: [-i INV] --cluster NAME, --context NAME or --from FILE")
    if arguments.kubeconfig and arguments.context is None:
        raise InputError("--kubeconfig goes with --context")
    if arguments.files:
        return Source(some(map(str, arguments.files), 3), read_dump(arguments.files))
    if arguments.cluster:
        # Ansible is slow to load, and a tenant has no use for it.
        from aliquot.inventory.loader import load_spec

        spec = load_spec(arguments.inventory, arguments.cluster)
        with Cluster(spec.context, spec.kubeconfig) as cluster:
            _confirm(spec, cluster)
            return Source(spec.name, gather(cluster, spec), spec)
    try:
        with Cluster(
            arguments.context, arguments.kubeconfig and arguments.kubeconfig.expanduser()
        ) as cluster:
            return Source(arguments.context, gather(cluster, None))
    except InputError as error:  # it names the inventory's variable, which here is an option
        raise InputError(re.sub("^aliquot_", "--", str(error))) from None


def show(text: str) -> None:
    """Print text that quotes a cluster's messages, whatever the terminal can encode."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _confirm(spec: Spec, cluster: Cluster) -> None:
    """Raise InputError if this is not the inventory's cluster. A user who may not read its identity can go on."""
    try:
        confirm_identity(spec, Facts(cluster))
    except RefusedError as error:
        raise InputError(str(error)) from None
    except ApiError as error:
        if error.status != 403:
            raise
