"""Runs the benchmarks one after another, and prints their rows as one Markdown table."""

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import benchmarks
from aliquot_lab.errors import LabError
from benchmarks import deploying
from benchmarks.baselines import helm_diff_version
from benchmarks.measuring import BenchmarkError, Row

Benchmark = Callable[[Path, int], Iterator[Row]]

_VERDICTS = {True: "met", False: "**missed**", None: ""}


def find_benchmarks() -> dict[str, Benchmark]:
    names = [entry.name for entry in pkgutil.iter_modules(benchmarks.__path__) if entry.name != "__main__"]
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in names}
    return {name: module.run for name, module in modules.items() if hasattr(module, "run")}


def main() -> int:
    known = find_benchmarks()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; by default all")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each command; the median counts")
    parser.add_argument(
        "--helm-diff",
        type=Path,
        metavar="FOLDER",
        help="the folder of the Helm plugin helm-diff; without it, `deploying` leaves out `helmfile apply`",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no benchmark named {unknown[0]}. Choose from {', '.join(known)}.")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1.")
    if options.helm_diff:
        try:
            helm_diff_version(options.helm_diff)
        except BenchmarkError as error:
            parser.error(f"--helm-diff: {error}")
    known["deploying"] = partial(deploying.run, helm_diff=options.helm_diff)

    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, median of {options.repeats}\n")
    print("| Work | Measured | Target | |\n|---|---|---|---|", flush=True)
    for name in options.names or known:
        with TemporaryDirectory(prefix="aliquot-bench-") as folder:
            try:
                for row in known[name](Path(folder), options.repeats):
                    print(
                        f"| {row.work} | {row.measured} | {row.target} | {_VERDICTS[row.met]} |", flush=True
                    )
            except (BenchmarkError, LabError) as error:
                print(f"{name}: {error}", file=sys.stderr)
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
