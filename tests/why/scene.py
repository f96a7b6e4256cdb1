"""A scene spoils a healthy world, and says what must then be named first."""

from typing import NamedTuple

from tests.why.world import World

SCENES = {}


class Scene(NamedTuple):
    spoil: object
    id: str
    words: str
    """Part of what it says."""
    verdict: str
    in_files: str | None
    """What kubectl's output gives. None if it cannot tell."""

    def world(self):
        self.spoil(world := World())
        return world


def scene(id, words, verdict="cause", in_files=""):
    def register(spoil):
        SCENES[spoil.__name__] = Scene(spoil, id, words, verdict, id if in_files == "" else in_files)
        return spoil

    return register
