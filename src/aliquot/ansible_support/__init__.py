"""The library's side of the collection's action plugins."""
