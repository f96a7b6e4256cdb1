"""Takes a cluster from what it has to what its Spec asks for.

`planning` reads the cluster, `plan` decides without any connection, `preflight` refuses an unsafe plan, `apply`
carries a plan out, and `gates` waits until each component really works.
"""
