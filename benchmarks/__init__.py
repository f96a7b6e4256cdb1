"""`make bench`. Each public module with a `run` function is one benchmark.

docs/reference/performance.md has the method.
"""
