"""`aliquot rehearse` carries out a change under load, goes back, and writes the record."""

from argparse import Namespace
from pathlib import Path

from aliquot.cli.output import print_progress, print_result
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

        record = rehearse_in_lab(origin, target, arguments.profile, folder)
    else:
        journal = Journal(origin.spec, target.spec, arguments.profile)
        record = rehearse(origin, target, journal, folder, print_progress)
    text = f"\n{summary.render(record)}\nThe record: {arguments.report_dir / page.FILE_NAME}"
    print_result(arguments, record, text)
    return exit_code(record)
