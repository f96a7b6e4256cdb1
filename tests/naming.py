"""Tells whether a message names some objects and figures, whatever words surround them."""

import re


def names(text, *things):
    """Return whether one line of the text, or of several texts, has each thing whole and in this order."""
    pattern = ".*".join(rf"(?<![\w-]){re.escape(str(thing))}(?![\w-]|[.,/]\w)" for thing in things)
    return bool(re.search(pattern, text if isinstance(text, str) else "\n".join(text)))
