"""A rehearsal carries out an upgrade under load, goes back again, and writes a record of both."""
