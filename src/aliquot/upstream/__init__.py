"""Holds every fact about other people's software, as data with its source, in one module for each kind of fact."""
