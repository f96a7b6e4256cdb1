"""Carrying an upgrade out under load, going back again, and keeping the record."""
