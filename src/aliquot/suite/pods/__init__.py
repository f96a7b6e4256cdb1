"""The suite's own pods: their manifests, the namespace they run in, and their removal."""
