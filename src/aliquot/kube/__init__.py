"""A small Kubernetes client that speaks in plain dictionaries."""

from aliquot.kube.client import Cluster
from aliquot.kube.failures import ApiError, UnreachableError
from aliquot.kube.patience import Deadline, Patience

__all__ = ["ApiError", "Cluster", "Deadline", "Patience", "UnreachableError"]
