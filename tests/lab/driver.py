"""Drives a lab as a user would, with plain Helm and HTTP. Nothing of the product is used."""

import base64
import json
import os
import ssl
import subprocess
import time
from contextlib import closing
from http.client import HTTPSConnection

import urllib3
import yaml

from aliquot_lab.kube import kinds

CHARTS = {
    "gpu-operator": "nvidia/cloud-native-charts/gpu-operator",
    "gpu-fractioning": "kai-scheduler/gpu-fractioning",
    "kai-resource-isolator": "projecthami/kai-resource-isolator",
    "kai-scheduler": "kai-scheduler/kai-scheduler/kai-scheduler",
}
KAI_SERVICES = {"admission", "binder", "pod-grouper", "podgroup-controller", "queue-controller"}

# Prints what the container really has: its GPUs, and the answer to one allocation of argv[1] MiB.
REPORT = """
import ctypes, json, os, signal, sys, uuid
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
seen = {"env": dict(os.environ), "gpus": []}
if "LD_LIBRARY_PATH" in os.environ:
    cuda, count, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
    cuda.cuInit(0), cuda.cuDeviceGetCount(ctypes.byref(count))
    for device in range(count.value):
        cuda.cuDeviceGetUuid_v2(raw := ctypes.create_string_buffer(16), device)
        seen["gpus"].append(f"GPU-{uuid.UUID(bytes=raw.raw)}")
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0), cuda.cuCtxSetCurrent(handle)
    cuda.cuMemGetInfo_v2(ctypes.byref(ctypes.c_size_t()), ctypes.byref(total := ctypes.c_size_t()))
    seen["total_mib"] = total.value >> 20
    seen["allocation"] = cuda.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(int(sys.argv[1]) << 20))
print(json.dumps(seen), flush=True)
signal.pause()
"""


class Refused(Exception):
    """The API server answered with an error."""


def eventually(probe, seconds=90):
    """Return the first true value of ``probe``. The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if outcome := probe():
                return outcome
        except (Refused, LookupError) as error:
            outcome = error
        assert time.monotonic() < deadline, f"gave up waiting; last saw {outcome!r}"
        time.sleep(0.1)


def condition(obj, kind):
    return {entry["type"]: entry for entry in obj["status"]["conditions"]}[kind]


def python_pod(name, script, *arguments, container=None, **spec):
    command = ["python3", "-u", "-c", script, *map(str, arguments)]
    containers = [{"name": "main", "image": "python:3.13-slim", "command": command, **(container or {})}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"restartPolicy": "Never", "containers": containers, **spec},
    }


def kai_pod(name, annotations, *, allocate=1, queue="default-queue", **spec):
    pod = python_pod(name, REPORT, allocate, schedulerName="kai-scheduler", **spec)
    pod["metadata"] |= {"annotations": annotations, "labels": {"kai.scheduler/queue": queue}}
    return pod


class Driver:
    """A client of one lab's API server and Helm, as the user ``lab-admin``."""

    def __init__(self, lab):
        self.lab = lab
        self.registry = yaml.safe_load(lab.inventory.read_text())["gpu_clusters"]["hosts"]["lab"][
            "aliquot_registry"
        ]
        config = yaml.safe_load(lab.kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self._scratch = lab.state / "test-client"
        self._scratch.mkdir(exist_ok=True)
        identity = self._scratch / "identity.pem"
        identity.write_bytes(b"".join(map(base64.b64decode, user.values())))
        self._address = cluster["server"].removeprefix("https://")
        self._tls = ssl.create_default_context(
            cadata=base64.b64decode(cluster["certificate-authority-data"]).decode()
        )
        self._tls.load_cert_chain(identity)
        # Connections are kept, since a TLS handshake costs the API server more than most requests do.
        self._connections = urllib3.connection_from_url(
            cluster["server"], ssl_context=self._tls, timeout=90, retries=False, maxsize=4
        )

    def open(self, method, path):
        """Return a response that can be read as a stream, on a connection of its own."""
        connection = HTTPSConnection(self._address, context=self._tls, timeout=90)
        connection.request(method, path, headers={"Connection": "close"})
        response = connection.getresponse()
        if response.status >= 400:
            with closing(response):
                raise Refused(json.load(response)["message"])
        return response

    def request(self, method, path, body=None, accept="application/json"):
        return json.loads(self._send(method, path, body, accept))

    def _send(self, method, path, body=None, accept="*/*"):
        style = "application/merge-patch+json" if method == "PATCH" else "application/json"
        # With no User-Agent, the audit log tells these requests from the product's.
        headers = {"Content-Type": style, "Accept": accept, "User-Agent": urllib3.util.SKIP_HEADER}
        response = self._connections.request(method, path, body=body and json.dumps(body), headers=headers)
        if response.status >= 400:
            raise Refused(response.json()["message"])
        return response.data

    def get(self, kind, name="", namespace=""):
        return self.request("GET", kind.path(namespace, name))

    def all(self, kind, namespace=""):
        return self.get(kind, "", namespace)["items"]

    def pod(self, name):
        return self.get(kinds.POD, name, "default")

    def create(self, obj, *, dry_run=False):
        path = kinds.BY_NAME[obj["kind"]].path(obj["metadata"].get("namespace", ""))
        return self.request("POST", path + ("?dryRun=All" if dry_run else ""), obj)

    def patch(self, kind, name, namespace, changes):
        return self.request("PATCH", kind.path(namespace, name), changes)

    def delete(self, kind, name="", namespace=""):
        return self.request("DELETE", kind.path(namespace, name))

    def log(self, name, query="", namespace="default"):
        return self._send("GET", f"{kinds.POD.path(namespace, name)}/log?{query}").decode()

    def report(self, name):
        """Return what a pod that runs ``REPORT`` has printed."""
        return json.loads(
            eventually(lambda: [line for line in self.log(name).splitlines() if line[0] == "{"])[0]
        )

    def run(self, pod):
        """Create a pod that runs ``REPORT``, and return what it prints."""
        self.create(pod)
        return self.report(pod["metadata"]["name"])

    def refusal(self, pod):
        """Create a pod that must stay Pending, and return its message."""
        self.create(pod)
        scheduled = eventually(lambda: condition(self.pod(pod["metadata"]["name"]), "PodScheduled"))
        assert (scheduled["status"], scheduled.get("reason")) == ("False", "Unschedulable")
        return scheduled["message"]

    def clear_pods(self):
        self.delete(kinds.POD, "", "default")
        eventually(
            lambda: not self.all(kinds.POD, "default") + self.all(kinds.POD, "kai-resource-reservation")
        )

    def helm(self, *arguments, values=None):
        env = os.environ | {"KUBECONFIG": str(self.lab.kubeconfig), "HOME": str(self._scratch)}
        command = [self.lab.bin / "helm", *arguments]
        done = subprocess.run(
            command, input=json.dumps(values or {}), env=env, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install(self, release, version, values=None, flags=()):
        self.helm(
            *(
                "upgrade",
                "--install",
                release,
                f"oci://{self.registry}/{CHARTS[release]}",
                "--version",
                version,
            ),
            *("--namespace", release, "--create-namespace", "--ca-file", self.lab.registry_ca),
            *("--timeout", "90s", "--values", "-", *flags),
            values=values,
        )

    def await_gpus(self, node="gpu-1"):
        def usable():
            found = self.get(kinds.NODE, node)
            return found["metadata"]["labels"]["nvidia.com/gpu.memory"] and int(
                found["status"]["allocatable"]["nvidia.com/gpu"]
            )

        eventually(usable)

    def await_kai(self):
        """Wait until KAI's services are rolled out and its webhooks admit a pod."""

        def rolled_out():
            config = self.get(kinds.KAI_CONFIG, "kai-config")
            ready = condition(config, "Ready")
            found = self.all(kinds.DEPLOYMENT, "kai-scheduler")
            return (
                (ready["status"], ready["observedGeneration"]) == ("True", config["metadata"]["generation"])
                and {item["metadata"]["name"] for item in found} > KAI_SERVICES | {"kai-scheduler-default"}
                and all(
                    item["status"]["observedGeneration"] == item["metadata"]["generation"] for item in found
                )
                and all(
                    item["status"]["updatedReplicas"] == item["status"]["readyReplicas"] for item in found
                )
            )

        eventually(rolled_out)
        eventually(lambda: self.create(kai_pod("ready", {}), dry_run=True))
