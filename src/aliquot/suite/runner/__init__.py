"""The pytest plugin: it selects the checks, runs them and writes the report."""
