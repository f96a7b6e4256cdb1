"""Computes the Helm values of each release: aliquot's own, from the Spec and the Wiring, and then the user's."""
