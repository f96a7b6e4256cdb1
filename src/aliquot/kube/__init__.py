"""A small Kubernetes client that speaks in plain dictionaries."""

from aliquot.kube.client import Cluster
from aliquot.kube.transport import ApiError, UnreachableError

__all__ = ["ApiError", "Cluster", "UnreachableError"]
