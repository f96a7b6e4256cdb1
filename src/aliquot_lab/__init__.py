"""A throw-away cluster: a real control plane with simulated GPU nodes and stand-in components."""
