"""This package finds out why a GPU pod does not run.

`collection` reads a Snapshot from a cluster and `dump` from files. `diagnosis` is a pure function of that snapshot.
"""
