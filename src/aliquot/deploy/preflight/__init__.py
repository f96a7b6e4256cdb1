"""Finds everything that stands against a plan, before anything is written."""
