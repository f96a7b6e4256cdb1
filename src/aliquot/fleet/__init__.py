"""Work on many clusters at once."""
