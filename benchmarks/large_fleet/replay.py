"""Runs `aliquot conform` with stored results: `python -m benchmarks.large_fleet.replay FOLDER OPTION...`.

FOLDER has `report.json` and `usage.json` in a folder for each cluster. They take the place of the two steps that need
a cluster.
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

from aliquot.cli import main
from aliquot.launch.suite import SuiteTarget
from aliquot.model.spec import Spec
from aliquot.util.trees import Tree


def replay(stored: Path, options: Sequence[str]) -> int:
    def read(cluster: str, name: str) -> Tree:
        document: Tree = json.loads((stored / cluster / name).read_text())
        return document

    def run_suite(target: SuiteTarget, *_: object, **__: object) -> Tree:
        return read(target.cluster, "report.json")

    def read_usage(spec: Spec, **_: object) -> Tree:
        return read(spec.name, "usage.json")

    with (
        patch("sys.argv", ["aliquot", "conform", *options]),
        patch("aliquot.fleet.conformance.run_suite", run_suite),
        patch("aliquot.usage.reading._read_or_explain", read_usage),
    ):
        return main()  # As the command is run, so that a crash does not exit with a finding's code.


if __name__ == "__main__":
    sys.exit(replay(Path(sys.argv[1]), sys.argv[2:]))
