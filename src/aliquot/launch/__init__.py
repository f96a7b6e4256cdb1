"""Starts `site.yml` or the conformance suite in a new process, and returns a structured result."""
