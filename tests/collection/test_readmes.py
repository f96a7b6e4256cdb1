"""The examples and links in the roles' and charts' READMEs, and in the changelog, hold."""

import json
import re
import subprocess

import pytest
import yaml

from aliquot.helm.manifests import parse_manifests
from aliquot.resources import CHARTS, ROOT
from aliquot_lab import binaries
from tests.manual.blocks import blocks
from tests.manual.test_pages import anchors
from tools.generate import role_options

ROLES, OWN_CHARTS = sorted((ROOT / "roles").iterdir()), sorted(CHARTS.iterdir())


def example(folder):
    (text,) = blocks(folder / "README.md", "yaml")
    return yaml.safe_load(text)


@pytest.mark.parametrize("role", ROLES, ids=lambda path: path.name)
def test_a_roles_example_gives_it_valid_variables_of_its_own(role, user):
    (play,) = example(role)
    given, options = play["roles"][0].get("vars", {}), role_options(role)

    assert play["roles"][0]["role"] == f"aliquot.gpu.{role.name}"
    assert {entry["role"] for entry in play["roles"]} <= {f"aliquot.gpu.{each.name}" for each in ROLES}
    assert {name for name in options if options[name].get("required")} <= set(given) <= set(options)
    settings = {name.removeprefix("aliquot_"): given[name] for name in given if name.startswith("aliquot_")}
    assert [line for line in user.problems(**settings) if line.startswith("error")] == []


@pytest.mark.parametrize("chart", OWN_CHARTS, ids=lambda path: path.name)
def test_a_charts_example_renders(chart):
    command = [binaries.helm(), "template", chart, "--kube-version=v1.34.0", "--values=-"]

    done = subprocess.run(command, input=json.dumps(example(chart)), capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert any(parse_manifests(done.stdout))


def test_each_link_leads_to_a_file_and_a_heading():
    for page in (ROOT / "CHANGELOG.md", *(folder / "README.md" for folder in (*ROLES, *OWN_CHARTS))):
        for target, anchor in re.findall(r"\]\(([^)#]+)(?:#([^)]*))?\)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
            assert not anchor or anchor in anchors(page.parent / target), (page, target, anchor)
