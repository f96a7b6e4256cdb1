"""Entries of `aliquot_pools` that several tests use."""

WHOLE = {"name": "whole", "kind": "exclusive", "selector": {"pool": "whole"}}
DEV = {"name": "dev", "kind": "time_sliced", "selector": {"pool": "dev"}, "replicas": 4}
SCALED = DEV | {"autoscaled": True, "karpenter": {"gpu_counts": [1, 4]}}
