"""A real API server with the stack installed and thousands of busy GPU nodes, on which nothing moves.

The stack is installed in an ordinary lab, whose objects are then copied to a second control plane. That one runs no
scheduler and no workload controller, and the lab's simulator does not watch it. The lab stays up to answer the
webhooks and to serve the charts. One node and its pods are created through the API, and copied in etcd under other
names.
"""
