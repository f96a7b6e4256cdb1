"""Rewording of the free text that the stand-ins write, to show what depends on upstream's choice of words.

The text is changed where it leaves the simulator, so a stand-in's new message is reworded with no further work.
"""

import codecs
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Wording:
    """Leaves free text as it is, or puts it in ROT13.

    ROT13 leaves no word or name for a pattern to find, and it is its own inverse. So the same method restores a
    message that a stand-in reads back, and a controller that compares it with the one it wants sees no change.
    """

    is_reworded: bool = False

    def of_text(self, text: str) -> str:
        return codecs.encode(text, "rot13") if self.is_reworded else text

    def of_object(self, value: Any) -> Any:
        """Return an object, a patch or a list of objects with its free text reworded.

        That is every ``message``, and every ``reason`` that is a sentence, as a BindRequest's is.
        """
        if not self.is_reworded:
            return value
        if isinstance(value, list):
            return [self.of_object(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {key: self._of_field(key, item) for key, item in value.items()}

    def _of_field(self, key: str, item: Any) -> Any:
        if key in _USERS_OWN:
            return item
        if isinstance(item, str) and (key == "message" or (key == "reason" and " " in item)):
            return self.of_text(item)
        return self.of_object(item)


_USERS_OWN = ("metadata", "spec", "data")
"""The parts of an object that hold no report, whatever their keys are called."""
