"""The toolkit's real hook apply-cuda-memory-limits sets a limit through NVML, and the probe meets it.

The test plays the container runtime: it starts the probe in a cgroup, and runs the hook before the probe's
first step. The probe gets no variable from which the stand-in driver could take a limit.
"""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from aliquot_lab.cuda.build import NVML_LIBRARY, library_dir
from aliquot_lab.cuda.cards import CONTEXT_MIB, offered_mib
from tests.probe.support import resident
from tests.rig import cgroup2_host

(UUID,) = cgroup2_host.SETTINGS.gpu_uuids
CARD_MIB = cgroup2_host.SETTINGS.gpu_memory_mib
SCRATCH_MIB = 4  # The probe keeps two small buffers for its kernels, each on a page of its own.
# The variables that fractiond gives a container, and that the hook reads.
REQUEST, LIMIT = "NVIDIA_GPU_MEMORY_REQUEST", "NVIDIA_GPU_MEMORY_LIMIT"


@pytest.fixture
def hook(settings):
    program = Path(settings.upstream, "nvidia-cdi-hook")
    if not program.exists():
        pytest.skip(
            f"{settings.upstream} lacks nvidia-cdi-hook; docs/development/rig.md says how to fetch it"
        )
    return program


@pytest.fixture
def start(hook, tmp_path):
    """Return a function that starts a container's probe, runs the hook for it, and returns both."""
    libraries = tmp_path / "driver/usr/lib64"
    libraries.mkdir(parents=True)
    (libraries / NVML_LIBRARY).write_bytes((library_dir() / NVML_LIBRARY).read_bytes())
    environment = {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": str(library_dir())}

    with cgroup2_host.running() as host, ExitStack() as probes:

        def start_container(name, variables):
            bundle = tmp_path / name
            bundle.mkdir()
            process = {"env": [f"{key}={value}" for key, value in variables.items()]}
            spec = {"process": process, "linux": {"cgroupsPath": host.cgroups_path(name)}}
            (bundle / "config.json").write_text(json.dumps(spec))
            probe = probes.enter_context(
                resident(environment, bundle / "steps", prefix=host.enter_container(name), opened=False)
            )
            options = ["--driver-root", tmp_path / "driver", "--gpu-id", UUID]
            result = subprocess.run(
                [*host.enter, hook, "apply-cuda-memory-limits", *options],
                input=json.dumps({"id": name, "pid": probe.process.pid, "bundle": str(bundle)}),
                capture_output=True,
                text=True,
                check=False,
            )
            return probe, result

        yield start_container


def ceiling_mib(probe):
    """Return how much the probe can take, with what it needs for itself, and give the allocation back."""
    assert probe.step("open")["ok"]
    held_mib = probe.step(f"allocate:mib={CARD_MIB}")["held_mib"]
    assert probe.step("free")["ok"]
    return held_mib + CONTEXT_MIB + SCRATCH_MIB


def test_each_container_is_capped_at_the_limit_that_the_hook_set_for_it(start):
    limits = {"half": 20480, "small": 4096}
    started = {name: start(name, {REQUEST: mib, LIMIT: mib}) for name, mib in limits.items()}

    for _, result in started.values():
        assert result.returncode == 0, result.stderr
    assert {name: ceiling_mib(probe) for name, (probe, _) in started.items()} == limits


def test_a_container_may_pass_its_request_up_to_its_limit(start):
    probe, result = start("burst", {REQUEST: 4096, LIMIT: 8192})

    assert result.returncode == 0, result.stderr
    assert ceiling_mib(probe) == 8192


def test_without_a_request_the_hook_succeeds_and_caps_nothing(start):
    start("neighbour", {REQUEST: 4096, LIMIT: 4096})
    probe, result = start("uncapped", {LIMIT: 4096})

    assert result.returncode == 0, result.stderr
    assert ceiling_mib(probe) == offered_mib(CARD_MIB)


@pytest.mark.parametrize(
    ("request_mib", "limit_mib", "message"),
    [(8192, 4096, "exceeds memory limit"), (4096, CARD_MIB + 1, "failed to set memory limits for gpu")],
)
def test_the_hook_fails_on_a_limit_that_cannot_hold(start, request_mib, limit_mib, message):
    _, result = start("refused", {REQUEST: request_mib, LIMIT: limit_mib})

    assert result.returncode != 0
    assert message in result.stderr
