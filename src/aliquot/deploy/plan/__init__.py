"""Decides what a run must do. Everything here is pure: it is given values, and never reads a cluster."""
