"""containerd, the kubelet and kube-proxy, with their usual paths: the node has those to itself."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aliquot_lab import binaries
from aliquot_lab.control_plane import ControlPlane
from aliquot_lab.processes import last_lines
from tests.rig import hardware, host
from tests.rig.errors import RigError, run
from tests.rig.settings import ADMISSION_TAINT, NODE, NODE_ADDRESS, POD_CIDR, REGISTRY, Files, Settings
from tests.rig.standins import PAUSE_IMAGE
from tests.rig.upstream import Image, mirrored

_START_SECONDS = 120
_PARALLEL_IMPORTS = 4
_CONFIG = Path("/run/rig/config")
_SOCKET = Path("/run/containerd/containerd.sock")
_CTR = ("ctr", "--address", str(_SOCKET), "--namespace", "k8s.io", "images")
_IMPORT = (
    *_CTR,
    "import",
    "--local",
    "--no-unpack",
)  # containerd unpacks an image when a pod first needs it.

# The toolkit adds its runtime handlers to this file's folder, as copies of the handler `runc`.
_CONTAINERD_CONFIG = Path("/etc/containerd/config.toml")
_CONTAINERD = """\
version = 3
disabled_plugins = [
  "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.nri.v1.nri"]
disable = false
plugin_path = "/etc/nri/plugins"
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "{pause}"
[plugins."io.containerd.cri.v1.runtime"]
enable_cdi = true
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.cri.v1.runtime".cni]
bin_dirs = ["{cni_programs}"]
conf_dir = "{cni_config}"
[plugins."io.containerd.cri.v1.runtime".containerd]
default_runtime_name = "runc"
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{base_spec}"
"""
# The toolkit ends containerd with SIGHUP after it has changed the configuration, and expects systemd to start
# it again. Any other exit ends the rig.
_RUN_CONTAINERD = f"while containerd; [ $? = {128 + signal.SIGHUP} ]; do :; done; exit 1"
_BRIDGE = {
    "type": "bridge",
    "bridge": "cni0",
    "isGateway": True,
    "hairpinMode": True,
    "ipam": {"type": "host-local", "subnet": POD_CIDR, "routes": [{"dst": "0.0.0.0/0"}]},
}


def programs() -> Path:
    """The folder with the kubelet and kube-proxy, at the version of the lab's pinned control plane."""
    return binaries.conda_prefix("kubernetes-node", binaries.SERVER.version) / "bin"


class Node:
    def __init__(self, files: Files, settings: Settings) -> None:
        self._files = files
        self._settings = settings
        self._taints = [ADMISSION_TAINT] if settings.admission else []
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start_runtime(self) -> None:
        cni = _CONFIG / "cni"
        cni.mkdir(parents=True)
        network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [_BRIDGE]}
        (cni / "pods.conflist").write_text(json.dumps(network))
        hardware.install(self._settings)
        base_spec = _CONFIG / "base-spec.json"
        base_spec.write_text(hardware.base_runtime_spec())
        _CONTAINERD_CONFIG.write_text(
            _CONTAINERD.format(
                pause=PAUSE_IMAGE, cni_programs=host.cni_folder(), cni_config=cni, base_spec=base_spec
            )
        )
        path = f"PATH={hardware.PROGRAMS}:{os.environ['PATH']}"
        self._spawn(Path("env"), path, "sh", "-c", _RUN_CONTAINERD, name="containerd")
        self._await("containerd's socket", _SOCKET.exists)

    def load_images(self, images: list[Image]) -> None:
        """Keep each image under its mirrored name alone, so that values which miss the mirror fail."""

        def load(image: Image) -> None:
            run(*_IMPORT, image.archive)
            run(*_CTR, "tag", image.reference, mirrored(image.reference, REGISTRY))
            run(*_CTR, "remove", image.reference)

        run(*_IMPORT, self._files.operands)
        with ThreadPoolExecutor(_PARALLEL_IMPORTS) as workers:
            list(workers.map(load, images))

    def join(self, control_plane: ControlPlane) -> None:
        """Start the kubelet and kube-proxy, and return when the node is Ready."""
        authority, server = control_plane.authority, control_plane.server
        kubelet = authority.issue(f"system:node:{NODE}", groups=["system:nodes"], hosts=[NODE_ADDRESS, NODE])
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{_SOCKET}",
            "cgroupDriver": "cgroupfs",
            "failSwapOn": False,
            "resolvConf": "",
            "evictionHard": dict.fromkeys(
                ["memory.available", "nodefs.available", "imagefs.available"], "0%"
            ),
            "imageGCHighThresholdPercent": 100,
            "nodeStatusUpdateFrequency": "2s",
            "registerWithTaints": self._taints,
            "tlsCertFile": str(kubelet.cert),
            "tlsPrivateKeyFile": str(kubelet.key),
            "authentication": {"x509": {"clientCAFile": str(authority.cert)}},
        }
        (_CONFIG / "kubelet.json").write_text(json.dumps(config))
        self._spawn(
            programs() / "kubelet",
            f"--config={_CONFIG / 'kubelet.json'}",
            f"--kubeconfig={authority.write_kubeconfig(_CONFIG / 'kubelet.kubeconfig', server, kubelet)}",
            f"--node-ip={NODE_ADDRESS}",
            "--node-labels=aliquot.dev/simulated=true",
        )
        proxy = authority.issue("system:kube-proxy")
        self._spawn(
            programs() / "kube-proxy",
            f"--kubeconfig={authority.write_kubeconfig(_CONFIG / 'proxy.kubeconfig', server, proxy)}",
            f"--cluster-cidr={POD_CIDR}",
            "--conntrack-max-per-core=0",  # That limit is machine-wide.
        )
        self._await(f"node {NODE} to be Ready", lambda: self._is_ready(control_plane))

    def check_alive(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                log = self._files.logs / f"{name}.log"
                raise RigError(f"{name} exited with {process.returncode}. From {log}:\n{last_lines(log)}")

    def _is_ready(self, control_plane: ControlPlane) -> bool:
        kubectl = (control_plane.binaries.kubectl, f"--kubeconfig={control_plane.kubeconfig}")
        nodes = json.loads(run(*kubectl, "get", "--raw", "/api/v1/nodes"))["items"]
        # A node registers with one more taint, which the controller manager lifts once it is Ready.
        return bool(nodes) and nodes[0]["spec"].get("taints", []) == self._taints

    def _spawn(self, program: Path, *arguments: str, name: str = "") -> None:
        name = name or program.name
        with (self._files.logs / f"{name}.log").open("wb") as log:
            self._processes[name] = subprocess.Popen(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={key: os.environ[key] for key in ("PATH", "HOME", "XDG_CACHE_HOME") if key in os.environ},
            )

    def _await(self, what: str, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not condition():
            self.check_alive()
            if time.monotonic() > deadline:
                raise RigError(f"waited {_START_SECONDS} s for {what}; see {self._files.logs}")
            time.sleep(0.3)
