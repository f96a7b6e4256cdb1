"""Stand-ins for the programs of the driver and driver manager images, which load and unload kernel modules.

They run inside the pods of the real driver DaemonSet. Every other operand is upstream's own.
"""
