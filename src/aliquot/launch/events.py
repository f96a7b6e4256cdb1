"""A launched process reports its progress as lines of JSON, on a descriptor that its launcher passes to it."""

import json
import os

DESCRIPTOR_VARIABLE = "ALIQUOT_EVENTS_FD"


def send(**fields: object) -> None:
    """Send one event to the launcher of this process."""
    with open(int(os.environ[DESCRIPTOR_VARIABLE]), "a", encoding="utf-8", closefd=False) as file:
        file.write(f"{json.dumps(fields)}\n")
