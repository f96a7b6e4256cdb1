"""The NVIDIA GPU Operator, its operands, and Node Feature Discovery."""
