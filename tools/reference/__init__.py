"""Writes the reference that ships inside the collection: the modules' documentation and the READMEs."""

NOTICE = "Written by `make generate`"
