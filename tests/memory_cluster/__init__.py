"""A Kubernetes cluster in memory, for tests of decisions. Its fixtures are in `fixtures.py`."""

from tests.memory_cluster.cluster import MemoryCluster
from tests.memory_cluster.store import Refusal

__all__ = ["MemoryCluster", "Refusal"]
