"""Readiness gates: what must really be true before the next component is installed."""
