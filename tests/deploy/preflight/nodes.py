"""Labels and pools that several tests of preflight give their nodes."""

DRIVER = "nvidia.com/cuda.driver-version.full"
HOST_DRIVER_595 = {
    DRIVER: "595.91.07",
    "nvidia.com/gpu.deploy.driver": "pre-installed",
    "nvidia.com/gpu.memory": "40960",
}
POOLS = [
    {"name": "shared", "kind": "fractional", "selector": {"pool": "shared"}},
    {"name": "whole", "kind": "exclusive", "selector": {"pool": "whole"}},
]
