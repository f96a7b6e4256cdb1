"""`aliquot rehearse`."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from aliquot.inventory.loader import Inventory
from aliquot.rehearsal import page, summary
from aliquot.rehearsal.journal import Journal, exit_code
from aliquot.rehearsal.run import rehearse
from aliquot.rehearsal.stacks import DeclaredStack


def run(arguments: Namespace) -> int:
    declared = DeclaredStack(arguments.cluster, *Inventory(arguments.inventory).variables(arguments.cluster))
    origin = declared.at(arguments.origin, arguments.from_mode, Path.cwd())
    target = declared.at(arguments.to, arguments.mode, Path.cwd())
    folder = arguments.report_dir.expanduser().absolute()
    if arguments.lab:
        from aliquot.cli.rehearse_in_lab import rehearse_in_lab  # only this needs the extra

        record = rehearse_in_lab(origin, target, arguments.profile, folder, _tell)
    else:
        record = rehearse(origin, target, Journal(origin.spec, target.spec, arguments.profile), folder, _tell)
    text = f"\n{summary.render(record)}\nThe record: {arguments.report_dir / page.FILE_NAME}"
    print(json.dumps(record, indent=2) if arguments.json else text)
    return exit_code(record)


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
