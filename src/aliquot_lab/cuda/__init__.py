"""A stand-in for NVIDIA's ``libcuda.so.1``, so that the unmodified probe runs where there is no GPU.

``build`` compiles the C sources in ``libcuda/``, ``cards`` makes the simulated cards, and ``runtime``
gives a process the environment that a container runtime would have arranged.
"""
