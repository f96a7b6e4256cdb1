"""The record of proofs, in which a cluster remembers where its memory cap held and where it failed.

`entries` defines what is kept for one node, `fingerprint` what makes a proof stale, `store` the ConfigMaps, and
`coverage` which running fractions the record vouches for. Only `store` talks to a cluster.
"""
