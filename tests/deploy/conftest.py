from contextlib import ExitStack
from itertools import count

import pytest

from tests.deploy.support import MemorySite


@pytest.fixture
def new_site(tmp_path):
    """Return a function that starts an in-memory cluster, optionally with a list of the lab's NodeShapes."""
    numbers = count()
    with ExitStack() as stack:
        yield lambda *nodes: stack.enter_context(MemorySite(tmp_path / f"site-{next(numbers)}", *nodes))


@pytest.fixture
def site(new_site):
    """Return an empty in-memory cluster with the nodes cpu-1 and gpu-1. Files named `*_in_lab.py` have their own."""
    return new_site()
