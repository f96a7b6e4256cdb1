"""The one exception that the lab raises for failures that it expects."""


class LabError(Exception):
    """The lab could not do what was asked. The message names the cause and is fit to show a user."""
