"""Writes OCI image archives, so that the rig needs no image builder."""

import hashlib
import io
import json
import platform
import re
import subprocess
import sys
import sysconfig
import tarfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tests.rig.errors import run

REFERENCE_ANNOTATION = "org.opencontainers.image.ref.name"
PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_UNUSED_STDLIB = re.compile(
    r"/(site-packages|test|idlelib|tkinter|lib2to3|ensurepip|config-3[^/]*)(/|$)|\.opt-\d\.pyc$"
)


class Layer:
    """One file-system layer, filled with this machine's files and with text."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        self._tar = tarfile.TarFile(fileobj=self._buffer, mode="w", dereference=True)

    def directory(self, path: str, mode: int = 0o755) -> None:
        self._tar.addfile(_entry(path, tarfile.DIRTYPE, mode))

    def text(self, path: str, content: str, mode: int = 0o644) -> None:
        add_bytes(self._tar, path, content.encode(), mode)

    def link(self, path: str, target: str) -> None:
        entry = _entry(path, tarfile.SYMTYPE, 0o777)
        entry.linkname = target
        self._tar.addfile(entry)

    def copy(self, source: Path, path: str, skip: Callable[[str], object] = lambda name: False) -> None:
        """Copy a file or a tree, readable by any user that a pod may run as."""

        def publish(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
            entry.uid = entry.gid = 0
            entry.mode = 0o755 if entry.mode & 0o100 else 0o644
            return None if skip(entry.name) else entry

        self._tar.add(source, path.lstrip("/"), filter=publish)

    def libraries_of(self, *binaries: Path) -> None:
        """Copy the shared libraries that these binaries load, each to the path that it has here."""
        listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=False).stdout
        for library in sorted(set(re.findall(r"(/\S+) \(0x", listing))):
            self.copy(Path(library), library)

    def busybox(self, binary: Path) -> None:
        """Add a static busybox with all its commands, and /tmp."""
        self.directory("/tmp", 0o1777)
        self.copy(binary, "/bin/busybox")
        for applet in set(run(binary, "--list").split()) - {"busybox"}:
            self.link(f"/bin/{applet}", "busybox")

    def python(self, packages: Sequence[Path] = ()) -> None:
        """Add the running interpreter as `python3`, with its standard library and the given packages."""
        interpreter = Path(sys.executable).resolve()
        stdlib = Path(sysconfig.get_path("stdlib"))
        self.copy(interpreter, str(interpreter))
        self.link("/usr/local/bin/python3", str(interpreter))
        self.copy(stdlib, str(stdlib), skip=_UNUSED_STDLIB.search)
        for package in packages:
            self.copy(package, str(stdlib / package.name))
        extensions = [file for folder in (stdlib / "lib-dynload", *packages) for file in folder.rglob("*.so")]
        self.libraries_of(interpreter, *extensions)

    def finish(self) -> bytes:
        self._tar.close()
        return self._buffer.getvalue()


class Archive:
    """Images that share their layers, written as one tar file."""

    def __init__(self) -> None:
        self._blobs: dict[str, bytes] = {}
        self._manifests: list[dict[str, Any]] = []

    def add_layer(self, layer: Layer) -> dict[str, Any]:
        return self._blob("layer.v1.tar", layer.finish())

    def add_image(self, reference: str, layers: Sequence[Mapping[str, Any]], **config: Any) -> None:
        """Add an image; `config` holds the fields of an image configuration, such as Env and Entrypoint."""
        description = {
            "architecture": _ARCHITECTURES[platform.machine()],
            "os": "linux",
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
        }
        manifest = {
            "schemaVersion": 2,
            "config": self._blob("config.v1+json", json.dumps(description).encode()),
            "layers": layers,
        }
        descriptor = self._blob("manifest.v1+json", json.dumps(manifest).encode())
        self._manifests.append({**descriptor, "annotations": {REFERENCE_ANNOTATION: reference}})

    def write(self, path: Path) -> None:
        index = {"schemaVersion": 2, "manifests": self._manifests}
        with tarfile.open(path, "w") as tar:
            add_bytes(tar, "oci-layout", b'{"imageLayoutVersion": "1.0.0"}')
            add_bytes(tar, "index.json", json.dumps(index).encode())
            for digest, content in self._blobs.items():
                add_bytes(tar, f"blobs/sha256/{digest}", content)

    def _blob(self, kind: str, content: bytes) -> dict[str, Any]:
        digest = hashlib.sha256(content).hexdigest()
        self._blobs[digest] = content
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(content)}


def _entry(path: str, kind: bytes, mode: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(path.lstrip("/"))
    entry.type, entry.mode = kind, mode
    return entry


def add_bytes(tar: tarfile.TarFile, path: str, content: bytes, mode: int = 0o644) -> None:
    entry = _entry(path, tarfile.REGTYPE, mode)
    entry.size = len(content)
    tar.addfile(entry, io.BytesIO(content))
