"""Each module's EXAMPLES run as they stand, and its results are as its RETURN says. The cluster is in memory."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from aliquot.resources import ROOT

MODULES = {path.stem: runpy.run_path(str(path)) for path in sorted(ROOT.glob("plugins/modules/*.py"))}
OF_ANSIBLE = {"changed", "failed", "diff", "invocation", "warnings", "deprecations", "exception"}
TYPES = {"str": str, "bool": bool, "int": int, "list": list, "dict": dict}
QUEUES = [{"name": "vision", "namespaces": ["vision"]}]


def example(module):
    return yaml.safe_load(MODULES[module]["EXAMPLES"])


def run_examples(memory, modules):
    """Run each distinct example as a play, and return each result with its module's name."""
    plays = []
    for module in modules:
        play = {
            "hosts": "gpu_clusters",
            "gather_facts": False,
            "connection": "local",
            "tasks": example(module),
        }
        play["check_mode"] = module == "rehearse"  # tests/rehearsal has the real one, which needs a lab
        plays += [play] * (play not in plays)
    playbook, results = (memory.directory / name for name in ("examples.yml", "results"))
    playbook.write_text(yaml.safe_dump(plays))
    results.unlink(missing_ok=True)
    callback = {"ANSIBLE_CALLBACK_PLUGINS": str(Path(__file__).parent / "callbacks"), "RESULTS": str(results)}
    with memory.reconciling():
        done = subprocess.run(
            [sys.executable, "-m", "ansible", "playbook", "-i", memory.inventory, playbook],
            env=os.environ | callback,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return [json.loads(line) for line in results.read_text().splitlines()]


def departures(result, documented, where):
    """Yield each documented key that the result lacks, or has with another type."""
    for key, entry in documented.items():
        if key not in result:
            if entry["returned"] in ("always", "success"):
                yield f"{where}.{key} is missing"
        elif isinstance(result[key], TYPES[entry["type"]]):
            yield from departures(result[key], entry.get("contains", {}), f"{where}.{key}")
        elif not (result[key] is None and "null" in entry["description"]):
            yield f"{where}.{key} is {result[key]!r}"


@pytest.mark.parametrize("module", MODULES)
def test_a_modules_example_uses_it(module):
    assert f'"aliquot.gpu.{module}"' in json.dumps(example(module))


@pytest.mark.slow
@pytest.mark.lasts(30)
def test_the_examples_run_and_each_result_is_as_documented(memory):
    first = ["preflight", "lock", "driver", "restart_kai_operator", "pod_security"]
    last = ["plan_uninstall", "remove", "undo_edits", "sweep"]
    memory.install(queues=[{"name": "old"}])
    memory.declare(
        queues=QUEUES,
        retired_queues=["old"],
        allow={"queue_retirement": "old"},
        conformance_checks=["stack.queues"],
    )
    memory.add_namespace("vision")

    results = run_examples(memory, [*first, *(each for each in MODULES if each not in first + last), *last])

    assert {module for module, _ in results} == set(MODULES)
    problems = set()
    for module, result in results:
        documented = yaml.safe_load(MODULES[module]["RETURN"])
        problems.update(departures(result, documented, module))
        unknown = {key for key in result if not key.startswith("_ansible")} - OF_ANSIBLE - set(documented)
        problems.update(f"{module}.{key} is not documented" for key in unknown)
    assert problems == set()


def test_ansible_doc_shows_every_module_with_its_examples_and_results():
    names = [f"aliquot.gpu.{module}" for module in MODULES]
    command = [sys.executable, "-m", "ansible", "doc", "--json", *names]

    done = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    shown = json.loads(done.stdout)
    assert [name for name in names if not (shown[name]["examples"] and shown[name]["return"])] == []
