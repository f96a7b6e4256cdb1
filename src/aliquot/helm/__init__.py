"""Helm: the program, its chart packages and the releases that it stores."""
