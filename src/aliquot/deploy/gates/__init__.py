"""A gate checks what must be true of a component before the next one is installed."""
