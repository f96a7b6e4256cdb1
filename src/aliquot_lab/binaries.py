"""Finds the programs that a lab runs: on PATH if the version suits, else as pinned conda-forge builds."""

import asyncio
import platform
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from aliquot_lab.cache import cache_dir, exclusive
from aliquot_lab.errors import LabError

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Package:
    """A pinned conda-forge package, and the versions on PATH that will do in its place."""

    name: str
    version: str
    programs: tuple[str, ...]
    version_arguments: tuple[str, ...]
    oldest: tuple[int, int]
    newest: tuple[int, int]


SERVER = Package(
    "kubernetes-server",
    "1.34.3",
    ("kube-apiserver", "kube-controller-manager", "kube-scheduler"),
    ("--version",),
    oldest=(1, 33),
    newest=(1, 35),
)
CLIENT = Package("kubernetes-client", "1.34.3", ("kubectl",), ("version", "--client"), (1, 33), (1, 35))
ETCD = Package("etcd", "3.4.16", ("etcd",), ("--version",), oldest=(3, 4), newest=(3, 6))
HELM = {
    3: Package("kubernetes-helm", "3.19.0", ("helm",), ("version", "--short"), (3, 17), (3, 99)),
    4: Package("kubernetes-helm", "4.2.0", ("helm",), ("version", "--short"), (4, 0), (4, 99)),
}


@dataclass(frozen=True)
class Binaries:
    """Absolute paths of everything that a lab runs or hands to its user."""

    etcd: Path
    apiserver: Path
    controller_manager: Path
    scheduler: Path
    kubectl: Path
    helm: Path


def silent(_message: str) -> None:
    """Report no progress."""


def locate(helm_major: int = 4, progress: Progress = silent) -> Binaries:
    """Return every binary of a lab, downloading those that are missing."""
    helm_path = helm(helm_major, progress)
    apiserver, controller_manager, scheduler = provide(SERVER, progress)
    (etcd,) = provide(ETCD, progress)
    (kubectl,) = provide(CLIENT, progress)
    return Binaries(etcd, apiserver, controller_manager, scheduler, kubectl, helm_path)


def helm(major: int = 4, progress: Progress = silent) -> Path:
    """Return a Helm of the given major version."""
    if major not in HELM:
        raise LabError(f"The lab offers Helm 3 and Helm 4, not Helm {major}.")
    return provide(HELM[major], progress)[0]


def provide(package: Package, progress: Progress = silent) -> list[Path]:
    """Return the paths of a package's programs, all from one source so that their versions agree."""
    found = [shutil.which(program) for program in package.programs]
    on_path = [Path(path).resolve() for path in found if path and _suits(package, path)]
    if len(on_path) == len(package.programs):
        return on_path
    prefix = conda_prefix(package.name, package.version, progress)
    return [prefix / "bin" / program for program in package.programs]


def conda_prefix(name: str, version: str, progress: Progress = silent) -> Path:
    """Install one conda-forge package into the cache, once, and return its prefix."""
    prefix = cache_dir() / "conda" / f"{name}-{version}"
    finished = prefix / ".complete"
    if finished.exists():
        return prefix
    try:
        with exclusive(cache_dir() / "conda" / ".lock"):
            if not finished.exists():
                progress(f"Downloading {name} {version} from conda-forge (first run only)")
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(f"{name} =={version}", prefix))
                finished.touch()
    except Exception as error:  # py-rattler's errors share no base class.
        raise LabError(
            f"Could not install {name} {version} from conda-forge into {prefix} "
            f"({platform.system()} {platform.machine()}): {error}. "
            "Check the network and the folder, or put its programs on PATH."
        ) from error
    return prefix


async def _install(spec: str, prefix: Path) -> None:
    import rattler  # Slow to import, and needed on the first run only.

    downloads = cache_dir() / "conda" / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


def _suits(package: Package, program: str) -> bool:
    try:
        answer = subprocess.run(
            [program, *package.version_arguments], capture_output=True, text=True, timeout=20, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return False
    version = re.search(r"(\d+)\.(\d+)\.\d+", answer.stdout)
    return version is not None and package.oldest <= (int(version[1]), int(version[2])) <= package.newest
