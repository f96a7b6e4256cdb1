"""Runs Helm, and reads its chart packages and the releases that it stores."""
