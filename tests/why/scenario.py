"""A scenario breaks a healthy cluster in one way, and names the cause that must then be reported first."""

from typing import NamedTuple

from tests.why.world import World

SCENARIOS = {}


class Scenario(NamedTuple):
    arrange: object
    id: str
    named: dict
    """The objects and figures that each field of the cause's Finding must name."""
    wording: str
    """A phrase of the diagnosis, where nothing else tells this case from another with the same id."""
    verdict: str
    in_files: str | None
    """The id that kubectl's output must give, or None if it cannot show the cause."""
    verdict_in_files: str
    """The verdict on kubectl's output, if that cannot show the cause."""

    def world(self):
        self.arrange(world := World())
        return world


def scenario(id, verdict="cause", *, in_files="", verdict_in_files="unknown", wording="", **named):
    def register(arrange):
        SCENARIOS[arrange.__name__] = Scenario(
            arrange, id, named, wording, verdict, id if in_files == "" else in_files, verdict_in_files
        )
        return arrange

    return register
