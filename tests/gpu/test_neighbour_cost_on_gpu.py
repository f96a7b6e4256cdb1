"""What a busy neighbour costs a process on GPU 0, in each compute mode. A simulated GPU gives no figure.

Two plain processes take turns on the card, as in time-slicing. For sm-sharing they are clients of an MPS server of
the test's own, which needs `nvidia-cuda-mps-control`.
"""

import os
import shutil
import subprocess
import tempfile

import pytest

MPS_CONTROL = "nvidia-cuda-mps-control"
KERNEL_BLOCKS = {"large": 1024, "small": 8}
"""A large kernel has work for every multiprocessor, and a small one leaves most of them idle."""


@pytest.fixture
def time_slicing():
    """Return the variables of a process that finds no MPS server."""
    with tempfile.TemporaryDirectory() as empty:
        yield {"CUDA_MPS_PIPE_DIRECTORY": empty}


@pytest.fixture
def sm_sharing(figures, device):
    """Return the variables of a client of a new MPS server."""
    if figures["simulated"] or not shutil.which(MPS_CONTROL):
        pytest.skip(f"sm-sharing needs a real GPU and {MPS_CONTROL}")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are too long for a socket's path
        variables = {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        environment = os.environ | variables | {"CUDA_VISIBLE_DEVICES": device["uuid"]}
        if status := subprocess.run([MPS_CONTROL, "-d"], env=environment, timeout=30).returncode:
            pytest.skip(f"{MPS_CONTROL} -d ended with status {status}")
        yield variables
        subprocess.run([MPS_CONTROL], input=b"quit\n", env=environment, timeout=60)


@pytest.fixture(params=["time-slicing", "sm-sharing"])
def mode(request):
    """Return a compute mode and its variables. Name it before `resident`, so that the clients end before MPS."""
    return request.param, request.getfixturevalue(request.param.replace("-", "_"))


def per_second(count):
    return count["kernels"] / count["seconds"]


def test_a_process_is_measured_alone_and_beside_a_busy_neighbour(mode, resident, figures):
    name, variables = mode
    measured, neighbour = resident(**variables), resident(**variables)
    measured("open")
    neighbour("open")
    rates = {}
    for size, blocks in KERNEL_BLOCKS.items():
        measure = f"throughput:ms={0 if figures['simulated'] else 2000},blocks={blocks}"
        alone = measured(measure)
        neighbour(f"busy:blocks={blocks}")
        beside = measured(measure)
        meanwhile = neighbour("rest")
        counts = {"alone": alone, "beside": beside, "neighbour": meanwhile, "alone_again": measured(measure)}
        rates[size] = {key: round(per_second(count), 1) for key, count in counts.items()}
        assert meanwhile["seconds"] > beside["seconds"]

    assert all(rate > 0 for each in rates.values() for rate in each.values()), rates
    if figures["simulated"]:
        return
    figures["neighbour_cost"][name] = rates
    for each in rates.values():
        assert each["alone_again"] == pytest.approx(each["alone"], rel=0.1), "the measurement is not steady"
    # Two processes that can each fill the card cannot both keep their speed. If they do, Python is what limits them.
    assert rates["large"]["beside"] < 0.75 * rates["large"]["alone"]
