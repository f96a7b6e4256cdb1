"""Exit codes shared by every command and by the conformance suite."""

OK = 0
FINDING = 1
"""Something was observed to be wrong."""
BAD_INPUT = 2
UNKNOWN = 10
"""It could not be told whether all is well."""
