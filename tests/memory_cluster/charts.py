"""The lab's charts, packaged once for each process: as files for Helm, and in a registry for the product."""

import atexit
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from aliquot_lab import binaries
from aliquot_lab.charts.packaging import package
from aliquot_lab.charts.releases import BAD_RELEASES, RELEASES
from aliquot_lab.pki import Authority
from aliquot_lab.registry import Registry

_until_exit = ExitStack()
atexit.register(_until_exit.close)


@cache
def folder():
    """Return a folder that lasts as long as this process."""
    return Path(_until_exit.enter_context(TemporaryDirectory(prefix="aliquot-memory-")))


@cache
def helm_program(major=4):
    return binaries.helm(major)


@cache
def chart_file(name, version):
    """Return the path of the package of one of the lab's charts."""
    (release,) = (each for each in (*RELEASES, *BAD_RELEASES) if (each.name, each.version) == (name, version))
    path = folder() / f"{name}-{version}.tgz"
    path.write_bytes(package(release))
    return path


@cache
def registry():
    """Return the address of a registry with the lab's charts, and the path of its CA certificate."""
    served, authority = Registry(), Authority(folder() / "pki")
    for release in (*RELEASES, *BAD_RELEASES):
        served.add_chart(release.repository, chart_file(release.name, release.version).read_bytes())
    port = _until_exit.enter_context(served.serve_in_thread(authority.issue("registry", hosts=["127.0.0.1"])))
    return f"127.0.0.1:{port}", authority.cert
