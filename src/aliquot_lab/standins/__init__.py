"""Stand-ins for the programs in upstream's images.

Each is a coroutine that runs only while its container does, and knows only what that container was given:
its image tag, arguments, environment and mounts. `images.py` says which image runs which.
"""
