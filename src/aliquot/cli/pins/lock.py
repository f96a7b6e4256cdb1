"""`aliquot pins lock` writes a cluster's pin set with the digest of each chart and image."""

from argparse import Namespace
from pathlib import Path

import yaml

from aliquot.artifacts.locking import locked_set
from aliquot.artifacts.requirements import render_context_of
from aliquot.cli.output import print_result
from aliquot.errors import InputError
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes
from aliquot.upstream import pins
from aliquot.util.files import write_atomically
from aliquot.util.wording import count
from aliquot.values.wiring import on_declared_platform


def run(arguments: Namespace) -> int:
    output: Path = arguments.output
    if output.exists() and not _is_locked_set(output):
        raise InputError(f"{output} exists and is not a locked pin set. Choose another --output.")
    changes = {"aliquot_pins": pins.absolute(arguments.pins)} if arguments.pins else {}
    spec = on_declared_platform(Inventory(arguments.inventory).spec(arguments.cluster, changes))
    document = locked_set(render_context_of(spec, arguments.node_os))
    try:
        write_atomically(output, f"---\n{yaml.safe_dump(document, sort_keys=False, width=200)}")
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}.") from None
    charts, images = map(len, document["digests"].values())
    locked = f"{count(charts, 'chart')} and {count(images, 'image')}"
    print_result(arguments, document, f"Locked {locked} in {output}. Name it in aliquot_pins.")
    return exit_codes.OK


def _is_locked_set(path: Path) -> bool:
    try:
        return pins.load(str(path.absolute()), Path()).digests is not None
    except InputError:
        return False
