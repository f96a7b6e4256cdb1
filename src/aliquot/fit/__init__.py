"""This package predicts what would become of a manifest that has not been applied.

`manifests` and `workloads` read the file, and `dry_run` asks the API server. `prediction` is a pure function of those
and of a snapshot of `aliquot why`, whose rules it runs on the pods that the manifest would create.
"""
