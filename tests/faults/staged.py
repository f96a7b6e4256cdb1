"""Faults that a lab cannot inject, since it has no hosts to log in to, no exec and no autoscaler.

Each function stages one around a healthy lab, and returns the options with which the suite looks for it.
"""

import os
import sys

from tests.faults.labs import declare
from tests.lab.driver import Driver, kai_pod

# Runs the command after `--` as a container would whose environment has no GPU settings.
KUBECTL = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
shift
exec /usr/bin/env -i PATH=/nonexistent "$@"
"""


def bare_host(lab, folder, _monkeypatch):
    """Give gpu-1 a root file system with containerd, but no driver, NVIDIA handler, NRI, CDI or cgroup v2."""
    config = folder / "root/etc/containerd/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text("[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc]\n")
    host = {
        "ansible_connection": "local",
        "ansible_python_interpreter": sys.executable,
        "aliquot_node_of": "lab",
        "aliquot_node_root": str(folder / "root"),
    }
    declare(lab, {"gpu_nodes": {"hosts": {"gpu-1": host}}})
    return ["--wait=command=120"]


def tenant_without_limit(lab, folder, monkeypatch):
    """Start a fraction pod in which `kubectl exec` finds no memory limit."""
    Driver(lab).run(kai_pod("tenant", {"gpu-fraction": "0.5"}))
    (folder / "kubectl").write_text(KUBECTL)
    (folder / "kubectl").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    return ["--opt-in=exec"]


def no_scale_adjuster(lab, _folder, _monkeypatch):
    """Declare an empty autoscaled pool, although KAI was installed without its scale adjuster."""
    pool = {"name": "new", "kind": "fractional", "selector": {"pool": "new"}, "autoscaled": True}
    declare(lab, aliquot_pools=[pool])
    return ["--opt-in=scale-up"]


STAGED_FAULTS = {
    "bare-host": bare_host,
    "tenant-without-limit": tenant_without_limit,
    "no-scale-adjuster": no_scale_adjuster,
}
