"""`aliquot pins` and `aliquot pins list` show the shipped pin sets."""

from argparse import Namespace
from collections.abc import Iterator

from aliquot.cli.output import print_result
from aliquot.model import exit_codes
from aliquot.model.spec import COMPONENTS
from aliquot.upstream import pins
from aliquot.upstream.compatibility import DRIVER, PIN_TITLES
from aliquot.util import wording
from aliquot.util.trees import Tree


def run(arguments: Namespace) -> int:
    sets = [
        {
            "name": each.name,
            "description": each.description,
            "versions": {DRIVER: each.driver, **each.charts},
            "modes": each.modes,
        }
        for each in pins.shipped().values()
    ]
    print_result(arguments, sets, "\n".join(_table(sets)))
    return exit_codes.OK


def _table(sets: list[Tree]) -> Iterator[str]:
    columns = (COMPONENTS[0], DRIVER, *COMPONENTS[1:])
    rows = [["Set", *(PIN_TITLES[name] for name in columns)]]
    rows += [[each["name"], *(each["versions"].get(name, "-") for name in columns)] for each in sets]
    yield from wording.columns(rows)
    yield ""
    yield from (f"{each['name']}  {each['description']}" for each in sets)
