"""Finds out by dry runs whether the next fraction in a namespace would be capped."""
