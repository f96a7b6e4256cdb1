"""Node labels, by NFD's route: feature files, then a NodeFeature from the worker, then the master's patch."""

import os
import platform
import signal
import sys
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError

from tests.rig.operands import api
from tests.rig.operands.nvml import Nvml

FEATURE_FILES = Path("/etc/kubernetes/node-feature-discovery/features.d")

_NFD_API = "/apis/nfd.k8s-sigs.io/v1alpha1"
_NODE_NAME_LABEL = "nfd.node.kubernetes.io/node-name"
_OWNED_LABELS = "nfd.node.kubernetes.io/feature-labels"
_HEALTH_PORT = 8080
_POLL_SECONDS = 1


def describe_gpus() -> None:
    """GFD: write what NVML says as a feature file, for as long as the pod runs."""
    nvml = Nvml()
    gpus, driver = nvml.gpus(), nvml.driver_version()
    major, minor, revision = [*driver.split("."), ""][:3]
    labels = {
        "gpu.product": gpus[0].name.replace("(", "").replace(")", "").replace(" ", "-"),
        "gpu.memory": gpus[0].memory_mib,
        "gpu.count": len(gpus),
        "gpu.replicas": 1,
        "gpu.sharing-strategy": "none",
        "mig.capable": "false",
        "mig.strategy": os.environ.get("MIG_STRATEGY", "none"),
        "cuda.driver-version.full": driver,
        "cuda.driver-version.major": major,
        "cuda.driver-version.minor": minor,
        "cuda.driver-version.revision": revision,
    }
    file = FEATURE_FILES / "gfd"
    file.write_text("".join(f"nvidia.com/{key}={value}\n" for key, value in labels.items()))
    try:
        signal.pause()
    finally:
        file.unlink()


def publish() -> None:
    """NFD's worker: keep this node's NodeFeature equal to what the node shows."""
    _serve_health()
    node = os.environ["NODE_NAME"]
    collection = f"{_NFD_API}/namespaces/{api.own_namespace()}/nodefeatures"
    published = None
    while True:
        if (labels := _discover()) != published:
            _store(collection, node, labels)
            published = labels
        time.sleep(_POLL_SECONDS)


def label_nodes() -> None:
    """NFD's master: copy NodeFeatures to their nodes, or with -prune take the labels off again."""
    if "-prune" in sys.argv:
        for node in api.call("GET", "/api/v1/nodes")["items"]:
            _relabel(node["metadata"]["name"], {})
        return
    _serve_health()
    applied: dict[str, dict[str, str]] = {}
    while True:
        for feature in api.call("GET", f"{_NFD_API}/nodefeatures")["items"]:
            name, labels = feature["metadata"]["labels"][_NODE_NAME_LABEL], feature["spec"]["labels"]
            if applied.get(name) != labels:
                _relabel(name, labels)
                applied[name] = labels
        time.sleep(_POLL_SECONDS)


def stay_healthy() -> None:
    """NFD's garbage collector has nothing to collect: the rig's one node never leaves."""
    _serve_health()
    signal.pause()


def _discover() -> dict[str, str]:
    release = _read_pairs(Path("/host-etc/os-release"))
    labels = {
        "feature.node.kubernetes.io/system-os_release.ID": release["ID"],
        "feature.node.kubernetes.io/system-os_release.VERSION_ID": release["VERSION_ID"],
        "feature.node.kubernetes.io/kernel-version.full": platform.release().replace("+", "_").strip("_"),
    }
    for file in sorted(FEATURE_FILES.iterdir()):
        labels |= _read_pairs(file)
    return labels


def _read_pairs(file: Path) -> dict[str, str]:
    pairs = (line.split("=", 1) for line in file.read_text().splitlines())
    return {key: value.strip('"') for key, value in pairs}


def _store(collection: str, node: str, labels: dict[str, str]) -> None:
    try:
        feature = api.call("GET", f"{collection}/{node}")
    except HTTPError as error:
        if error.code != HTTPStatus.NOT_FOUND:
            raise
        metadata = {"name": node, "labels": {_NODE_NAME_LABEL: node}}
        feature = {"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeature", "metadata": metadata}
        api.call("POST", collection, {**feature, "spec": {"labels": labels}})
    else:
        api.call("PUT", f"{collection}/{node}", {**feature, "spec": {"labels": labels}})


def _relabel(node: str, labels: dict[str, str]) -> None:
    path = f"/api/v1/nodes/{node}"
    owned = api.call("GET", path)["metadata"].get("annotations", {}).get(_OWNED_LABELS)
    removals = dict.fromkeys(owned.split(",") if owned else [])
    annotations = {_OWNED_LABELS: ",".join(sorted(labels)) or None}
    api.call("PATCH", path, {"metadata": {"labels": removals | labels, "annotations": annotations}})


class _Healthy(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(HTTPStatus.OK)
        self.end_headers()


def _serve_health() -> None:
    server = ThreadingHTTPServer(("", _HEALTH_PORT), _Healthy)
    threading.Thread(target=server.serve_forever, daemon=True).start()
