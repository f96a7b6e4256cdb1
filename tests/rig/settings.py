"""What a rig is made of, and where its files are. The caller writes it down; the rig's processes read it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

NAME = "rig"
NODE = "gpu-0"
NODE_ADDRESS = "192.0.2.1"
POD_CIDR = "10.244.0.0/24"
SERVICE_CIDR = "10.96.0.0/16"
REGISTRY_PORT = 5000
REGISTRY = f"127.0.0.1:{REGISTRY_PORT}"
ADMISSION_TAINT = {"key": "aliquot.dev/unproved", "effect": "NoSchedule"}
OS_ID, OS_VERSION = "ubuntu", "24.04"


@dataclass(frozen=True)
class Settings:
    upstream: str
    pins: str = "2026-08"
    mode: str = "NonMemoryEnforced"
    gpus: int = 2
    gpu_name: str = "NVIDIA A100-SXM4-40GB"
    gpu_memory_mib: int = 40960
    helm_major: int = 4
    upgrade_to: str | None = None
    """A second pin set whose images the node gets."""
    admission: bool = False
    """Whether the kubelet registers the node with the admission taint, and the inventory turns admission on."""

    @property
    def gpu_uuids(self) -> list[str]:
        return [f"GPU-51b0a7ed-0000-4000-8000-{index:012x}" for index in range(self.gpus)]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, path: Path) -> "Settings":
        return cls(**json.loads(path.read_text()))


class Files:
    """The layout of a rig's directory."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.inventory = directory / "inventory.yml"
        self.kubeconfig = directory / "kubeconfig"
        self.audit_log = directory / "audit.log"
        self.bin = directory / "bin"
        self.logs = directory / "logs"
        self.log = self.logs / "rig.log"
        self.state = directory / "state"
        self.pki = self.state / "pki"
        self.settings = self.state / "settings.json"
        self.lock = self.state / "keeper.lock"
        self.ready = self.state / "ready"
        self.operands = self.state / "operands.tar"
        self.isolator = self.state / "isolator"
