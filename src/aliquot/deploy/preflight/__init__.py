"""Preflight: everything that stands against a plan, found before anything is written."""
