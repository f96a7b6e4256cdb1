"""`aliquot usage` shows how much GPU memory a fleet has, and how much of it is booked, used and stranded."""

import json
from argparse import Namespace
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from aliquot.cli.output import print_progress
from aliquot.cli.source import show
from aliquot.errors import InputError
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes
from aliquot.reports import page
from aliquot.usage import tables
from aliquot.usage.prometheus import URL_VARIABLE, Prometheus
from aliquot.usage.reading import UsageOptions, read_usage
from aliquot.util import durations
from aliquot.util.files import write_atomically
from aliquot.util.masking import concealed

SHORTEST_WINDOW, LONGEST_WINDOW = timedelta(seconds=10), timedelta(days=400)


def run(arguments: Namespace) -> int:
    options = _read_options(arguments)
    inventory = Inventory(arguments.inventory)
    named = [inventory.spec(name) for name in dict.fromkeys(arguments.cluster)]
    usage = concealed(read_usage(named or inventory.specs(arguments.limit), options))
    if arguments.json:
        print(json.dumps(usage, indent=2))
    elif arguments.csv:
        show(tables.as_csv(usage, arguments.by or "pod").removesuffix("\n"))
        for cluster in usage["clusters"]:
            for remark in tables.remarks(cluster):
                print_progress(f"{cluster['cluster']}: {remark}")
    else:
        show(tables.as_text(usage, arguments.by or "queue"))
    if arguments.html:
        _write_page(arguments.html.expanduser(), page.render_usage(usage))
    has_problem = any(note["is_problem"] for cluster in usage["clusters"] for note in cluster["notes"])
    return exit_codes.UNKNOWN if has_problem else exit_codes.OK


def _read_options(arguments: Namespace) -> UsageOptions:
    if arguments.json and arguments.csv:
        raise InputError("--json and --csv both print the result. Give one of them.")
    if not 0 < arguments.timeout < 10**6:
        raise InputError(f"--timeout {arguments.timeout:g}: write a number of seconds above 0")
    options = UsageOptions(seconds=arguments.timeout)
    if arguments.prometheus is None:
        needing = {
            "--window": arguments.window is not None,
            "--headroom": arguments.headroom is not None,
            "--prometheus-label": arguments.prometheus_label,
            "--by workload": arguments.by == "workload",
        }
        if flag := next((flag for flag, is_given in needing.items() if is_given), None):
            raise InputError(
                f"{flag} needs --prometheus: live figures are one sample, and give no peak or size"
            )
        return options
    server = Prometheus.named(arguments.prometheus, arguments.prometheus_label, arguments.timeout)
    if "@" in arguments.prometheus:
        print_progress(f"warning: anyone can read a command line. Put a URL with a login in {URL_VARIABLE}.")
    headroom = options.headroom if arguments.headroom is None else arguments.headroom
    if not 0 <= headroom <= 1000:
        raise InputError(f"--headroom {headroom}: write a percentage from 0 to 1000")
    window = options.window if arguments.window is None else _window(arguments.window)
    return replace(options, prometheus=server, window=window, headroom=headroom)


def _window(text: str) -> timedelta:
    try:
        window = durations.parse(text)
    except ValueError as error:
        raise InputError(f"--window: {error}") from None
    if not SHORTEST_WINDOW <= window <= LONGEST_WINDOW:
        raise InputError(f"--window {text}: write a duration from 10s to 400d")
    return window


def _write_page(path: Path, text: str) -> None:
    try:
        if path.is_dir():
            raise InputError(f"--html {path} is a folder. Name a file, such as {path / 'usage.html'}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text)
    except OSError as error:
        raise InputError(f"--html: cannot write {path}: {error.strerror}") from None
