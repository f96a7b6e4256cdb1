"""Stand-ins for the CUDA driver, NVML and HAMi-core, so that the unmodified probe runs where there is no GPU.

``build`` compiles the C sources in ``libcuda/``, ``libnvml/`` and ``libvgpu/``. ``cards`` makes the simulated
cards. ``runtime`` gives a process the environment that a container runtime would have arranged, and ``preload``
adds what the HAMi isolator would have.
"""
