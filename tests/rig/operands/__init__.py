"""Stand-ins for the GPU Operator's operands and for NFD. They run inside the real DaemonSets' pods.

Each keeps the place that the real program has in the chain: NFD finds the card, the driver pod loads a
driver, the toolkit turns on injection, the device plugin and GFD ask NVML. So a node offers GPUs, and
carries their labels, only after the real operator has run those pods in a working order.
"""
