"""A scenario breaks a healthy cluster in one way, and names the cause that must then be reported first."""

from typing import NamedTuple

from tests.why.world import World

SCENARIOS = {}


class Scenario(NamedTuple):
    arrange: object
    id: str
    words: str
    """A part of the text that the diagnosis must contain."""
    verdict: str
    in_files: str | None
    """The id that kubectl's output must give, or None if it cannot show the cause."""

    def world(self):
        self.arrange(world := World())
        return world


def scenario(id, words, verdict="cause", in_files=""):
    def register(arrange):
        SCENARIOS[arrange.__name__] = Scenario(
            arrange, id, words, verdict, id if in_files == "" else in_files
        )
        return arrange

    return register
