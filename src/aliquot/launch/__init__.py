"""This package starts `site.yml` or the conformance suite in a new process, and returns a structured result."""
