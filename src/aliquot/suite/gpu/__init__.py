"""This package helps the checks that run probes on cards."""
