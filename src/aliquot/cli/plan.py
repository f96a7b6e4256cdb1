"""`aliquot plan` prints what site.yml would do, and saves that as Markdown and as JSON. It changes no cluster."""

import json
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from aliquot.cli.output import print_progress, print_result
from aliquot.deploy.plan.model import ROLES
from aliquot.deploy.preflight.rules import check_waivers
from aliquot.deploy.review import PlanStatus, review_plan
from aliquot.errors import InputError
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes
from aliquot.model.spec import Spec
from aliquot.reports import plan as formats
from aliquot.util.files import write_atomically
from aliquot.util.wording import did_you_mean

MARKDOWN_FILE, JSON_FILE = "plan.md", "plan.json"
CLUSTERS_AT_A_TIME = 4


def run(arguments: Namespace) -> int:
    if arguments.json and arguments.markdown:
        raise InputError("give --json or --markdown. --report-dir saves both.")
    if unknown := [role for role in arguments.role if role not in ROLES]:
        raise InputError(
            f"--role {unknown[0]}: write one of {', '.join(ROLES)}.{did_you_mean(unknown[0], ROLES)}"
        )
    inventory = Inventory(arguments.inventory)
    specs = [
        _spec(inventory, name)
        for name in dict.fromkeys(arguments.cluster or inventory.matching(arguments.limit))
    ]
    _save(arguments.report_dir, {})
    with ThreadPoolExecutor(CLUSTERS_AT_A_TIME) as pool:
        reviews = list(pool.map(partial(review_plan, roles=arguments.role or ROLES), specs))
    document = formats.as_data(reviews)
    markdown = formats.as_markdown(document)
    _save(arguments.report_dir, {MARKDOWN_FILE: markdown, JSON_FILE: json.dumps(document, indent=2) + "\n"})
    print_result(arguments, document, markdown.rstrip() if arguments.markdown else formats.as_text(reviews))
    statuses = {review.status for review in reviews}
    if statuses & {PlanStatus.REFUSED, PlanStatus.NEEDS_CONSENT}:
        return exit_codes.FINDING
    return exit_codes.UNKNOWN if PlanStatus.UNKNOWN in statuses else exit_codes.OK


def _spec(inventory: Inventory, cluster: str) -> Spec:
    spec, problems = inventory.examine(cluster)
    if spec:
        check_waivers(spec, problems)
    if spec is None or problems.errors:
        raise problems.as_error()
    for warning in problems.warnings:
        print_progress(str(warning))
    return spec


def _save(folder: Path | None, files: dict[str, str]) -> None:
    """Replace the folder's plan by these files. With none, a run that is killed leaves no earlier plan behind."""
    if folder is None:
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in (MARKDOWN_FILE, JSON_FILE):
            (folder / name).unlink(missing_ok=True)
        for name, text in files.items():
            write_atomically(folder / name, text)
    except OSError as error:
        raise InputError(f"cannot write the plan in {folder}: {error.strerror}") from None
