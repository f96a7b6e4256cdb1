"""The failures that a user is meant to read: each is printed without a traceback."""


class AliquotError(Exception):
    """The base class of all expected failures."""


class InputError(AliquotError):
    """The inventory, or a file that it names, cannot be used."""


class ClusterError(AliquotError):
    """The cluster could not be reached, or did not do what was asked."""


class RefusedError(AliquotError):
    """Going on would be unsafe, so nothing was changed."""
