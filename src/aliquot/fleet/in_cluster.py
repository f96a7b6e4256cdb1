"""A run in a pod reaches its own cluster as its ServiceAccount, and keeps its report there in a ConfigMap."""

import base64
import io
import json
import os
import tarfile
from collections.abc import Sequence
from pathlib import Path

from aliquot.errors import ClusterError, InputError
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import IN_CLUSTER_CONTEXT
from aliquot.reports import folder
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot.suite.runner.report import BUNDLES
from aliquot.upstream.credential_files import SERVICE_ACCOUNT_FOLDER
from aliquot.util.files import write_atomically
from aliquot.util.trees import Tree, dig

CONTEXT = IN_CLUSTER_CONTEXT
CRON_JOB = NAMESPACE
REPORT = f"{NAMESPACE}-report"
ARCHIVE = "report.tar.gz"
VERDICT_LABEL = "aliquot.dev/verdict"
MOST_BYTES = 1_000_000
"""A ConfigMap holds 1 MiB."""


def write_kubeconfig(path: Path) -> None:
    """Write a kubeconfig for the pod's ServiceAccount.

    It names the token's file, which the kubelet renews, and it needs no cluster DNS.
    """
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not (host and port and (SERVICE_ACCOUNT_FOLDER / "token").is_file()):
        raise InputError(
            "this runs only in a pod with a ServiceAccount's token. Elsewhere use `aliquot conform`."
        )
    server = f"https://{f'[{host}]' if ':' in host else host}:{port}"
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [
            {
                "name": CONTEXT,
                "cluster": {"server": server, "certificate-authority": f"{SERVICE_ACCOUNT_FOLDER}/ca.crt"},
            }
        ],
        "users": [{"name": CONTEXT, "user": {"tokenFile": f"{SERVICE_ACCOUNT_FOLDER}/token"}}],
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
    }
    path.write_text(json.dumps(config))


def rerun(cluster: str, checks: Sequence[str], nodes: Sequence[str]) -> str:
    """Return the command that starts the CronJob again, which always repeats its whole run."""
    return f'kubectl create job -n {NAMESPACE} --from=cronjob/{CRON_JOB} "rerun-$(date +%s)"'


def restore_history(cluster: Cluster, reports: Path) -> None:
    """Put the history of earlier nights where the report looks for it."""
    if history := dig(cluster.get(kinds.CONFIG_MAP, REPORT, NAMESPACE), "data", {}).get(folder.HISTORY):
        write_atomically(reports / folder.HISTORY, history)


def store_report(cluster: Cluster, fleet: Tree, reports: Path, only_as: str | None = None) -> str:
    """Store the report in the ConfigMap, and return to what extent. With `only_as`, no other extent will do.

    A report that is too large loses its bundles, and then all but its page.
    """
    data = {name: (reports / name).read_text(encoding="utf-8") for name in (folder.MARKDOWN, folder.HISTORY)}
    free_bytes = MOST_BYTES - sum(len(text.encode()) for text in data.values())
    everything = sorted(path for path in reports.rglob("*") if path.is_file())
    choices = {
        "whole": everything,
        "without-bundles": [path for path in everything if path.parent.name != BUNDLES],
        "page-only": [reports / folder.PAGE],
        "none": [],
    }
    packed = (
        (extent, _archive(files, reports)) for extent, files in choices.items() if only_as in (None, extent)
    )
    if not (
        fitting := next(((extent, archive) for extent, archive in packed if len(archive) <= free_bytes), None)
    ):
        subject = "the report with it" if only_as else "the report's summary alone"
        raise ClusterError(f"{subject} is too large for the ConfigMap {NAMESPACE}/{REPORT}")
    extent, archive = fitting
    metadata = {
        "name": REPORT,
        "namespace": NAMESPACE,
        "labels": {VERDICT_LABEL: fleet["verdict"]},
        "annotations": {"aliquot.dev/finished": fleet["finished"], "aliquot.dev/archive": extent},
    }
    content = {"data": data, "binaryData": {ARCHIVE: base64.b64encode(archive).decode()}}
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **content})
    return extent


def _archive(files: Sequence[Path], root: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path in files:
            archive.add(path, path.relative_to(root))
    return buffer.getvalue()
