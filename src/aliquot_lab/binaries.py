"""Finds the programs that a lab runs: on PATH if the version suits, else as pinned conda-forge builds."""

import asyncio
import platform
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

from aliquot_lab.cache import cache_dir, exclusive
from aliquot_lab.errors import LabError

Progress = Callable[[str], None]
COMPLETE = ".complete"
"""The file that marks a package in the cache as whole."""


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
    return Binaries(*_provide([ETCD, SERVER, CLIENT, _helm_package(helm_major)], progress))


def helm(major: int = 4, progress: Progress = silent) -> Path:
    """Return a Helm of the given major version."""
    return _provide([_helm_package(major)], progress)[0]


def conda_prefix(name: str, version: str, progress: Progress = silent) -> Path:
    """Install a conda-forge package and its dependencies into the cache, once, and return its prefix."""
    _install_missing({name: version}, progress, with_dependencies=True)
    return _prefix(name, version)


def _helm_package(major: int) -> Package:
    if major not in HELM:
        raise LabError(f"The lab offers Helm 3 and Helm 4, not Helm {major}.")
    return HELM[major]


def _provide(packages: Sequence[Package], progress: Progress) -> list[Path]:
    """Return the paths of the packages' programs. Those of one package have one source, so their versions agree."""
    paths, pinned = [], {}
    for package in packages:
        found = [shutil.which(program) for program in package.programs]
        on_path = [Path(path).resolve() for path in found if path and _suits(package, path)]
        if len(on_path) == len(package.programs):
            paths += on_path
        else:
            pinned[package.name] = package.version
            paths += [_prefix(package.name, package.version) / "bin" / name for name in package.programs]
    # These programs are statically linked. Their packages depend on 43 MB that a lab never runs, such as the kubelet.
    _install_missing(pinned, progress, with_dependencies=False)
    return paths


def _prefix(name: str, version: str) -> Path:
    return cache_dir() / "conda" / f"{name}-{version}"


def _install_missing(versions: Mapping[str, str], progress: Progress, *, with_dependencies: bool) -> None:
    def missing() -> list[tuple[str, str]]:
        return [package for package in versions.items() if not (_prefix(*package) / COMPLETE).exists()]

    if not (wanted := missing()):
        return
    listed = ", ".join(map(" ".join, wanted))
    try:
        with exclusive(cache_dir() / "conda" / ".lock"):
            if wanted := missing():  # Another process may have been faster.
                progress(f"Downloading {listed} from conda-forge (first run only)")
                asyncio.run(_install_together(wanted, with_dependencies))
    except Exception as error:  # py-rattler's errors share no base class.
        raise LabError(
            f"Could not install {listed} from conda-forge into {cache_dir() / 'conda'} "
            f"({platform.system()} {platform.machine()}): {error}. "
            "Check the network and the folder, or put the programs on PATH."
        ) from error


async def _install_together(packages: list[tuple[str, str]], with_dependencies: bool) -> None:
    import rattler  # Slow to import, and needed on the first run only.

    downloads = cache_dir() / "conda" / "downloads"
    gateway, machine = rattler.Gateway(cache_dir=downloads / "repodata"), rattler.VirtualPackage.detect()

    async def install(name: str, version: str) -> None:
        prefix = _prefix(name, version)
        shutil.rmtree(prefix, ignore_errors=True)
        records = await rattler.solve(
            ["conda-forge"], [f"{name} =={version}"], gateway=gateway, virtual_packages=machine
        )
        records = [record for record in records if with_dependencies or record.name.normalized == name]
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
        (prefix / COMPLETE).touch()

    # Every download ends before a failure is raised, so that none is still writing when the lock is released.
    for outcome in await asyncio.gather(*starmap(install, packages), return_exceptions=True):
        if outcome:
            raise outcome


def _suits(package: Package, program: str) -> bool:
    try:
        answer = subprocess.run(
            [program, *package.version_arguments], capture_output=True, text=True, timeout=20, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return False
    version = re.search(r"(\d+)\.(\d+)\.\d+", answer.stdout)
    return version is not None and package.oldest <= (int(version[1]), int(version[2])) <= package.newest
