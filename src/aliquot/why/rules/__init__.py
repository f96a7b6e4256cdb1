"""The causes, one to a function. Within a module they stand in the order in which they bind."""
