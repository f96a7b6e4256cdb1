"""The charts and images that a cluster needs, and the registries that hold them."""
