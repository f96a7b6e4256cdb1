"""This package makes, drives and removes the suite's own pods, and their namespace."""
