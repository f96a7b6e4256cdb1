"""The tutorial, typed from top to bottom into one shell in a fresh clone, prints what its page shows."""

import json
import re
import shutil
import socket
import sys
from pathlib import Path

import pytest

from aliquot.resources import ROOT
from tests.manual.blocks import TUTORIAL, blocks
from tests.manual.reader import Reader

BETWEEN = "=== the next block ==="
SERVERS = ("prometheus", "prometheus-pushgateway")


def unseen(shown, said):
    """Return the lines of a page's output that were not printed. `...` is any text, and spacing may differ."""

    def pattern(line):
        return ".*".join(r"\s+".join(map(re.escape, part.split())) for part in line.split("..."))

    return [line for line in shown.splitlines() if not re.search(pattern(line), said)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def test_the_glossary_has_each_term_in_italics():
    terms = re.findall(
        r"\*([a-z][a-z ]+?)s?\*", (ROOT / TUTORIAL).read_text().replace("*canaries*", "*canary*")
    )
    entries = re.findall(r"^\| (.+?) \|", (ROOT / "docs/reference/glossary.md").read_text(), re.MULTILINE)
    assert terms
    assert set(terms) <= {term.lower() for entry in entries for term in entry.split(", ")}


@pytest.mark.soak
@pytest.mark.lasts(500)
def test_the_first_hour(tmp_path):
    steps = list(zip(blocks(TUTORIAL, "sh"), blocks(TUTORIAL, "text"), strict=True))
    programs = tmp_path / "bin"
    programs.mkdir()
    for server in SERVERS:
        found = shutil.which(server) or shutil.which(server, path=Path(sys.executable).parent)
        if not found:
            pytest.skip(f"{server} is not on PATH; .ci/tools gets it")
        (programs / server).symlink_to(found)

    # A wait that never ends fails the test, and a failure leaves no server behind.
    script = "sleep() { ((++waits < 300)) && command sleep $1 || exit; }\n"
    script += (
        "trap 'kill $(jobs -p) 2>/dev/null || true; ! test -d $LAB || aliquot lab down --dir $LAB' EXIT\n"
    )
    script += f"echo {BETWEEN}\n".join(commands for commands, _ in steps)
    gateway = free_port()
    with Reader(tmp_path) as reader:
        reader.path.insert(0, str(programs))
        settings = reader.clone / "examples/first-hour/prometheus.yml"
        settings.write_text(settings.read_text().replace("19091", gateway))
        said = reader.shell(script.replace("19091", gateway).replace("19090", free_port()), exits=[1, 1, 1])

    (tmp_path / "said.log").write_text(said)
    outputs = zip(steps, said.split(BETWEEN), strict=True)
    assert [line for (_, shown), output in outputs for line in unseen(shown, output)] == []
    assert json.loads((reader.clone / "reports/first-rehearsal/rehearsal.json").read_text())["restored"]
    assert (reader.clone / "reports/first-rehearsal/rehearsal.html").exists()
