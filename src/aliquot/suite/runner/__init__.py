"""This package is the pytest plugin, which selects the checks, runs them and writes the report."""
