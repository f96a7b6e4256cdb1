"""From a Spec and the Facts to a Plan, and from a Plan to the cluster."""
