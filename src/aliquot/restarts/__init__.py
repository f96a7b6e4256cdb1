"""Finds the running fractions that have no cap, and restarts those that a restart would mend."""
