"""A command prints its result on standard output, and its progress on standard error."""

import json
import sys
from argparse import Namespace

from aliquot.util.masking import concealed


def print_result(arguments: Namespace, result: object, text: str) -> None:
    """Print the result as JSON under `--json`, and otherwise the text."""
    print(json.dumps(concealed(result), indent=2) if arguments.json else concealed(text))


def print_progress(text: str) -> None:
    print(concealed(text), file=sys.stderr, flush=True)
