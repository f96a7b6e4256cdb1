"""A command prints its result on standard output, and its progress on standard error."""

import json
import sys
from argparse import Namespace


def print_result(arguments: Namespace, result: object, text: str) -> None:
    """Print the result as JSON under `--json`, and otherwise the text."""
    print(json.dumps(result, indent=2) if arguments.json else text)


def print_progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
