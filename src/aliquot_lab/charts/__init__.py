"""Stand-in Helm charts: upstream's value keys, object names and hooks, around the stand-in images.

Each folder is one chart for all its versions. `releases.py` lists the versions and how their defaults differ.
"""
