"""Each manifest of the page for tenants runs in the lab, and gets the limit that `aliquot fit` gave beforehand.

The lab has neither PyTorch nor vLLM, so each container's program is replaced by one that asks CUDA the same question.
"""

import re

import pytest
import yaml

from aliquot.kube import Cluster
from aliquot.resources import ROOT
from aliquot.util import objects
from tests.fit.labs import Stage, named
from tests.lab.driver import REPORT, Driver, eventually
from tests.manual.blocks import blocks
from tests.shared_labs import HAMI_CORE, NV_FRACTIONS

PAGE = "docs/how-to/submitting.md"
EXAMPLES = {path.stem: path for path in sorted((ROOT / "examples/pods").glob("*.yaml"))}
LIMITS = {
    "half": 20480,
    "exact-size": 8192,
    "burst": 16384,
    "sm-sharing": 10240,
    "several-containers": 20480,
    "gang-job": 20480,
    "vllm": 12288,
}
ONLY_NV_FRACTIONS = ("burst", "sm-sharing")
OUT_OF_MEMORY = 2


def test_the_page_links_every_example_and_quotes_them_as_they_are():
    linked = re.findall(r"\(\.\./\.\./examples/pods/([\w-]+)\.yaml\)", (ROOT / PAGE).read_text())
    lines = {line.strip() for path in EXAMPLES.values() for line in path.read_text().splitlines()}

    assert set(linked) == EXAMPLES.keys() == LIMITS.keys()
    assert {line.strip() for block in blocks(PAGE, "yaml") for line in block.splitlines()} <= lines


def run_example(lab, name):
    with Cluster("lab", lab.kubeconfig) as cluster:
        stage, driver = Stage(lab, cluster), Driver(lab)
        stage.queue(quota=2)
        code, answer = stage.aliquot("fit", EXAMPLES[name])
        (predicted,) = answer["workloads"]
        (template,) = predicted["templates"]
        assert (code, predicted["outcome"], named(predicted)) == (0, "start", [])
        assert [each["limit_mib"] for each in template["models"]] == [LIMITS[name]]

        item = yaml.safe_load(EXAMPLES[name].read_text())
        item["metadata"]["namespace"] = "default"
        for container in objects.containers(item):
            container |= {"image": "python:3.13-slim", "command": ["python3", "-u", "-c", REPORT]}
            container["args"] = [str(LIMITS[name] + 1)]
        cluster.create(item)
        eventually(lambda: stage.running("default") == predicted["pods"])

        for pod in map(objects.name, stage.pods("default")):
            for container in (each["name"] for each in objects.containers(item)):
                log = eventually(lambda: re.search(r"^\{.*", driver.log(pod, f"container={container}"), re.M))  # noqa: B023
                seen = yaml.safe_load(log[0])
                expected = (
                    (1, LIMITS[name], OUT_OF_MEMORY)
                    if container in template["containers"]
                    else (0, None, None)
                )
                assert (len(seen["gpus"]), seen.get("total_mib"), seen.get("allocation")) == expected


@pytest.mark.lab(NV_FRACTIONS)
@pytest.mark.parametrize("name", EXAMPLES)
def test_under_nv_fractions(lab, name):
    run_example(lab, name)


@pytest.mark.soak
@pytest.mark.lab(HAMI_CORE)
@pytest.mark.parametrize("name", EXAMPLES)
def test_under_hami_core_it_runs_or_fit_says_that_it_needs_another_mode(lab, name):
    if name not in ONLY_NV_FRACTIONS:
        run_example(lab, name)
        return
    with Cluster("lab", lab.kubeconfig) as cluster:
        code, answer = Stage(lab, cluster).aliquot("fit", EXAMPLES[name])
    assert (code, "setting-ignored" in named(answer["workloads"][0])) == (1, True)
