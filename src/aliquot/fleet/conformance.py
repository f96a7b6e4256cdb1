"""The conformance suite on several clusters, each in a process of its own."""

import json
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

from aliquot.fleet.programs import run_module
from aliquot.resources import CONFORMANCE
from aliquot.suite import report
from aliquot.trees import Tree

AT_A_TIME = 4
LINES_OF_A_FAILURE = 12


def conform(
    inventory: Path, clusters: Sequence[str], reports: Path, options: Sequence[str]
) -> dict[str, Tree]:
    """Each cluster's report, which is also in `reports/<cluster>/`."""
    with ThreadPoolExecutor(AT_A_TIME) as pool:
        found = pool.map(lambda cluster: _conform(inventory, cluster, reports, options), clusters)
        return dict(zip(clusters, found, strict=True))


def _conform(inventory: Path, cluster: str, reports: Path, options: Sequence[str]) -> Tree:
    folder = reports / quote(cluster, safe="")
    file = folder / report.FILE_NAME
    file.unlink(missing_ok=True)
    output: deque[str] = deque(maxlen=LINES_OF_A_FAILURE)
    target = [f"--ansible-inventory={inventory}", f"--cluster={cluster}", f"--report-dir={folder}"]
    code = run_module(["pytest", str(CONFORMANCE), *target, *options], output.append)
    try:
        found: Tree = json.loads(file.read_text())
    except (OSError, ValueError):
        problem = "\n".join([f"the suite exited {code} and wrote no report:", *output])
        return report.Run(cluster, problems=[problem]).report()
    return found
