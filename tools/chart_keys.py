"""Prints the entry of src/aliquot/upstream/chart_keys/ for a chart that `helm pull --untar` has unpacked.

Usage: python -m tools.chart_keys COMPONENT VERSION FOLDER. Add the entry to the component's file, below its source.
"""

import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from aliquot.helm.chart_keys import ChartKeys
from aliquot.upstream.chart_keys import FREE_FORM_MARK, TOP, KeyPath, key_list


def entry(version: str, before: Mapping[KeyPath, bool], after: Mapping[KeyPath, bool]) -> Iterator[str]:
    """Yield the lines that lead from one version's keys to the next one's."""
    yield f"- version: {version}"
    added = {path: is_free for path, is_free in after.items() if before.get(path) != is_free}
    for title, paths in (("added", added), ("removed", dict.fromkeys(before.keys() - after.keys(), False))):
        by_parent = defaultdict(list)
        for path, is_free in sorted(paths.items()):
            by_parent[".".join(path[:-1]) or TOP].append(path[-1] + FREE_FORM_MARK * is_free)
        yield from [f"  {title}:"] * bool(paths)
        for parent, keys in sorted(by_parent.items()):
            line = f"    {parent}: {' '.join(keys)}"
            yield from textwrap.wrap(line, 110, subsequent_indent=" " * 6, break_on_hyphens=False)


if __name__ == "__main__":
    component, version, folder = sys.argv[1:]
    print(*entry(version, key_list(component, version).paths, ChartKeys(Path(folder)).paths), sep="\n")
