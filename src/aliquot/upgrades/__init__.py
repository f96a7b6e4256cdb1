"""What lies between two sets of versions, worked out with no cluster."""
