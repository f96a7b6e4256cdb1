"""This package turns the clusters' conformance reports into a fleet's report, in every format."""
