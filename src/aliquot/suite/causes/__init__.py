"""This package gathers the evidence for why a node does not cap, and groups a run's failures by their cause."""
