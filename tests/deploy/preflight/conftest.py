import pytest

from aliquot_lab.shapes import NodeShape


@pytest.fixture
def bare(new_site):
    """Return an empty in-memory cluster with no GPU node."""
    return new_site([NodeShape("cpu-1")])
