"""This package has the cluster under test, and helpers for the checks that only read it."""
