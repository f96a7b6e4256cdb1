"""A small Kubernetes client that takes and returns plain dictionaries."""

from aliquot.kube.client import Cluster
from aliquot.kube.failures import ApiError, UnreachableError
from aliquot.kube.retry import Deadline, RetryPolicy

__all__ = ["ApiError", "Cluster", "Deadline", "RetryPolicy", "UnreachableError"]
