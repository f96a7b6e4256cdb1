"""Finds the charts and images that a cluster needs, and asks the registries that hold them."""
