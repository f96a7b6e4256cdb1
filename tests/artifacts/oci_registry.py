"""A real OCI registry on loopback, with TLS and a password: the CNCF's Distribution."""

import base64
import hashlib
import json
import re
import shutil
import ssl
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from aliquot_lab import binaries
from aliquot_lab.charts.releases import RELEASES
from aliquot_lab.pki import Authority
from tests.lab.driver import eventually

USER, PASSWORD = "mirror", "planted-registry-password"
_BCRYPT = "$2b$04$vdFkJmcAtKPY7oQYn894d.2Q6PevLONqTBkspCPjXNq/aE49JbzRa"
_MANIFEST = "application/vnd.oci.image.manifest.v1+json"


CHARTS = [each for each in RELEASES if each.version in ("v26.7.2", "v0.1.9", "v0.18.9")]
"""These are the lab's charts that the pin set 2026-11 needs for NvFractions."""


@dataclass
class OciRegistry:
    host: str
    folder: Path
    ca_file: Path

    @property
    def logins(self):
        """The file for HELM_REGISTRY_CONFIG."""
        return self.folder / "logins.json"

    @property
    def variables(self):
        """Return the inventory's variables that make this registry a cluster's mirror."""
        return {"registry": self.host, "registry_ca_file": str(self.ca_file)}

    def push_chart(self, repository, package):
        file = self.folder / "chart.tgz"
        file.write_bytes(package)
        target = f"oci://{self.host}/{repository.rpartition('/')[0]}"
        options = [f"--ca-file={self.ca_file}", f"--registry-config={self.logins}"]
        subprocess.run([binaries.helm(), "push", file, target, *options], check=True, capture_output=True)

    def push_image(self, reference, content=""):
        """An image with no layers, whose digest depends on `content`. Returns that digest."""
        repository, tag = reference.removeprefix(f"{self.host}/").split(":")
        config = json.dumps({"os": "linux", "author": reference + content}).encode()
        digest = f"sha256:{hashlib.sha256(config).hexdigest()}"
        upload = self._send("POST", f"https://{self.host}/v2/{repository}/blobs/uploads/", b"")["Location"]
        self._send("PUT", f"{upload}&digest={digest}", config)
        described = {
            "mediaType": "application/vnd.oci.image.config.v1+json",
            "digest": digest,
            "size": len(config),
        }
        manifest = json.dumps({"schemaVersion": 2, "mediaType": _MANIFEST, "config": described, "layers": []})
        url = f"https://{self.host}/v2/{repository}/manifests/{tag}"
        return self._send("PUT", url, manifest.encode(), _MANIFEST)["Docker-Content-Digest"]

    @cached_property
    def _tls(self):
        return ssl.create_default_context(cafile=self.ca_file)

    def _send(self, method, url, body, kind="application/octet-stream"):
        headers = {"Authorization": f"Basic {_login()}", "Content-Type": kind}
        with urlopen(Request(url, body, headers, method=method), context=self._tls) as answer:
            return answer.headers


@contextmanager
def running_registry(folder):
    if not (program := shutil.which("docker-registry")):
        pytest.skip("docker-registry is not on PATH; Debian has it in the package of that name")
    pair = Authority(folder).issue("registry", hosts=["127.0.0.1"])
    (folder / "users").write_text(f"{USER}:{_BCRYPT}\n")
    config = {
        "version": "0.1",
        "storage": {"inmemory": {}},
        "auth": {"htpasswd": {"realm": "test", "path": str(folder / "users")}},
        "http": {"addr": "127.0.0.1:0", "tls": {"certificate": str(pair.cert), "key": str(pair.key)}},
    }
    (folder / "config.yml").write_text(json.dumps(config))
    log = folder / "registry.log"
    with (
        log.open("w") as out,
        subprocess.Popen([program, "serve", folder / "config.yml"], stdout=out, stderr=out) as server,
    ):
        try:
            host = eventually(lambda: re.search(r"listening on (127\.0\.0\.1:\d+)", log.read_text()))[1]
            registry = OciRegistry(host, folder, folder / "ca.crt")
            registry.logins.write_text(json.dumps({"auths": {host: {"auth": _login()}}}))
            yield registry
        finally:
            server.terminate()


def _login():
    return base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
