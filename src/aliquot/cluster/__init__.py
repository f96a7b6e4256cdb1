"""Reads what a cluster has, with one reader for each question."""
