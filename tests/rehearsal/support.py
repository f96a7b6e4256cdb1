"""These helpers make Specs with no cluster behind them, run the command, and read its record."""

import json
import sys
from functools import cache
from pathlib import Path

import yaml
from jsonschema import Draft202012Validator

from aliquot.inventory.variables import read_spec
from aliquot.model import schema
from aliquot.model.problems import Problems
from aliquot.resources import PINS


def spec(name="a", **changes):
    settings = {"context": "a", "pins": "2026-11", "sharing_mode": "NvFractions"} | changes
    problems = Problems(name)
    found = read_spec({f"aliquot_{key}": value for key, value in settings.items()}, Path(), problems)
    assert found, problems.errors
    return found


def pins_with(folder, **versions):
    path = folder / "pins.yml"
    path.write_text(yaml.safe_dump(yaml.safe_load((PINS / "2026-11.yml").read_text()) | versions))
    return path


def command(site, folder, *flags):
    options = ["-i", str(site.inventory), "--cluster", site.host, "--report-dir", str(folder)]
    return [sys.executable, "-m", "aliquot", "rehearse", *options, *flags]


@cache
def _validator():
    Draft202012Validator.check_schema(schema.load("rehearsal"))
    return Draft202012Validator(schema.load("rehearsal"))


def valid(record):
    """Return the record as it is stored, after checking it against its schema."""
    stored = json.loads(json.dumps(record))
    _validator().validate(stored)
    return stored


def written(folder):
    record = valid(json.loads((folder / "rehearsal.json").read_text()))
    assert (folder / "rehearsal.html").is_file()
    return record


def codes(record):
    return [reason["code"] for reason in record["reasons"]]
