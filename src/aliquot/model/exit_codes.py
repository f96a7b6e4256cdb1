"""Defines the exit codes that every command and the conformance suite share."""

OK = 0
FINDING = 1
"""Something was observed to be wrong."""
BAD_INPUT = 2
UNKNOWN = 10
"""The command could not find out whether anything is wrong."""
