"""Install fractional GPU sharing on Kubernetes clusters, and prove that it holds."""

__version__ = "0.1.0"
