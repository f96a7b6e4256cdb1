"""Support for the checks that read the cluster."""
