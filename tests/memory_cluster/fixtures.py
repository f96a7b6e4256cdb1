"""The in-memory cluster's fixtures, which every test can use."""

from contextlib import ExitStack
from itertools import count

import pytest

from tests.memory_cluster.cluster import MemoryCluster


@pytest.fixture
def new_memory_cluster(tmp_path):
    """Return a function that starts a MemoryCluster, optionally with a list of the lab's NodeShapes."""
    numbers = count()
    with ExitStack() as stack:
        yield lambda *nodes, **options: stack.enter_context(
            MemoryCluster(tmp_path / f"memory-{next(numbers)}", *nodes, **options)
        )


@pytest.fixture
def memory(new_memory_cluster):
    """Return an empty in-memory cluster with the lab's default nodes: cpu-1, and gpu-1 with two GPUs."""
    return new_memory_cluster()
