"""The Helm values of each release: ours, from the Spec and the Wiring, and then the user's."""
