"""This module tunes Python's garbage collector for a process that holds a whole cluster's objects."""

import gc

_OBJECTS_PER_COLLECTION = 100_000
"""Replaces Python's 700, at which the collector takes a sixth of the read-only checks on 5,000 nodes."""


def collect_seldom() -> None:
    """Keep the collector from searching modules and a cluster's objects, which stay loaded, again and again.

    It affects the whole process, so only a program's entry point may call it.
    """
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
