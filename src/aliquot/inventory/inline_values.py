"""Warns of inline Helm values that Ansible's YAML may have turned into something else than was written."""

import linecache
import re
from datetime import datetime

# No public API of Ansible's gives a value's file and line, so pyproject.toml bounds ansible-core's version.
from ansible._internal._datatag._tags import Origin

from aliquot.model.problems import Problems
from aliquot.util.helm_yaml import is_meant_as_text
from aliquot.util.masking import scalars

_RESPELT_INTEGER = re.compile(r"[-+]?(0[0-9_xb]|[0-9]+[_:])")


def check_inline_values(variable: str, values: object, problems: Problems) -> None:
    """Report each value that was probably meant as text. None is quoted, since it may be a secret."""
    for path, value in scalars(values):
        if (loss := _loss(value, path)) and path != ("driver", "version"):  # which has an error of its own
            problems.warn(f"{variable}: {'.'.join(path)}", f"{loss}. Put it in quotes.")


def _loss(value: object, path: tuple[str, ...]) -> str | None:
    if isinstance(value, datetime):
        return "YAML read it as a time, so Helm gets it in another spelling, with a space for the T"
    if isinstance(value, bytes | set):
        return "YAML read it as binary data or a set, so Helm gets Python's spelling of it"
    if isinstance(value, float) and is_meant_as_text(path):
        return "YAML read it as a number, which is ambiguous: 1.10 and 1.1 both reach Helm as 1.1"
    if isinstance(value, int) and is_meant_as_text(path) and _RESPELT_INTEGER.match(_source_from(value)):
        return "YAML read it as a number, and Helm gets another spelling: 0755 becomes 493, and 12:30 becomes 750"
    return None


def _source_from(value: object) -> str:
    """Return the rest of the line on which a value was written, or nothing if Ansible did not note the place."""
    origin = Origin.get_tag(value)
    if not (origin and origin.path and origin.line_num and origin.col_num):
        return ""
    linecache.checkcache(origin.path)
    return linecache.getline(origin.path, origin.line_num)[origin.col_num - 1 :]
