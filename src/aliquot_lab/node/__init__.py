"""Simulated nodes: a kubelet, a container runtime and the GPU software on the host."""
