"""A small asynchronous Kubernetes client, with the watches and control loops that the simulator runs on."""
