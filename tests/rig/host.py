"""What the rig needs of the machine that it runs on."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.rig.errors import RigError, run

_DEBIAN_PACKAGES = {
    "busybox": "busybox-static",
    "cc": "gcc",
    "conntrack": "conntrack",
    "containerd": "containerd",
    "containerd-shim-runc-v2": "containerd",
    "ctr": "containerd",
    "ip": "iproute2",
    "iptables": "iptables",
    "nsenter": "util-linux",
    "runc": "runc",
    "unshare": "util-linux",
}
_CNI_FOLDERS = (Path("/usr/lib/cni"), Path("/opt/cni/bin"), Path("/usr/libexec/cni"))


def check() -> None:
    """Fail with everything that is missing, so that one round of installs is enough."""
    if os.geteuid() != 0:
        raise RigError("the rig needs root: it runs a kubelet and containerd")
    missing = [f"{name} ({package})" for name, package in _DEBIAN_PACKAGES.items() if not shutil.which(name)]
    if shutil.which("busybox") and _is_dynamic(program("busybox")):
        missing.append("a static busybox (busybox-static)")
    if not cni_folder():
        missing.append("the CNI plugins (containernetworking-plugins)")
    if missing:
        raise RigError(f"the rig needs, with Debian's package in brackets: {', '.join(missing)}")
    require_containerd_2(run("containerd", "--version"))


def require_containerd_2(version_line: str) -> None:
    """Refuse a containerd that is too old, given what `containerd --version` printed."""
    major = re.search(r" v?(\d+)\.\d+\.\d+", version_line)
    if not major or int(major[1]) < 2:
        raise RigError(
            f"the rig needs containerd 2 or later, for CDI and NRI, but the one on PATH says "
            f"`{version_line.strip()}`. docs/development/rig.md says where to get one"
        )


def program(name: str) -> Path:
    if not (path := shutil.which(name)):
        raise RigError(f"{name} is not on PATH")
    return Path(path).resolve()


def cni_folder() -> Path | None:
    return next((folder for folder in _CNI_FOLDERS if (folder / "bridge").exists()), None)


def _is_dynamic(binary: Path) -> bool:
    return b"=>" in subprocess.run(["ldd", binary], capture_output=True, check=False).stdout
