"""Decides what a run must do."""
