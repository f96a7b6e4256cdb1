"""Each rule here finds one cause. A module's rules run in the order in which they are written."""
