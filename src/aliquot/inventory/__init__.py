"""Reads the files that users write, and turns them into a Spec."""
