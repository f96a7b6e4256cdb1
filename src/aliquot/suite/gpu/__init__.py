"""Support for the checks that run probes on cards."""
