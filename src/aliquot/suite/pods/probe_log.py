"""Reads the probe's records out of a pod's log, which also holds whatever preloaded libraries print."""

import json
import re

from aliquot.util.trees import Tree

_FRAME = re.compile(r"ALIQUOT-PROBE (?=\{)")
_DECODER = json.JSONDecoder()


def parse(line: str) -> Tree | None:
    """Return the record in a log line, or None if the line has none or the record was cut short."""
    for frame in _FRAME.finditer(line):
        try:
            record, end = _DECODER.raw_decode(line, frame.end())
        except (ValueError, RecursionError):
            continue
        if line.startswith(" END", end):
            return dict(record)
    return None
