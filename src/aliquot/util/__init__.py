"""Small tools that know nothing of GPUs."""
