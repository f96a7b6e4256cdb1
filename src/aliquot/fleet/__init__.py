"""This package tests and upgrades many clusters at once."""
