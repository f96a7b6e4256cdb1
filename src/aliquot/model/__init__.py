"""Defines the nouns of the product, as frozen values."""
