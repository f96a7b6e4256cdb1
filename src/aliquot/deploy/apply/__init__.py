"""Leading a whole run, step by step as the roles ask: preflight first, then what it has cleared."""
