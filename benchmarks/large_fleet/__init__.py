"""The reports of a fleet that is too large to test here, made from those of a lab.

`recording` runs the full profile and `aliquot usage` on a lab with one idle and one busy GPU node, before and after it
breaks the cap. `copying` repeats the busy node until a cluster has its size. `replay` runs `aliquot conform` with those
in place of each cluster's suite and usage, so that all which follows them is the command's own work.
"""
