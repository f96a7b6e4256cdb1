"""Helm's command line and its errors, seen through a program that stands in for it."""

import json
import sys
from dataclasses import replace

import pytest

from aliquot.helm.chart_cache import ChartCache
from aliquot.helm.program import ChangedChartError, Helm, HelmError
from aliquot.inventory.variables import read_spec
from aliquot.model.problems import Problems
from aliquot.model.spec import Digests
from aliquot_lab.charts.packaging import package
from aliquot_lab.charts.releases import RELEASES
from aliquot_lab.pki import Authority

PROGRAM = """#!{python}
import json, os, pathlib, sys
if sys.argv[1] == "version":
    sys.exit(print("v4.2.0"))
calls = pathlib.Path(__file__).with_name("calls")
with calls.open("a") as log:
    print(json.dumps([sys.argv[1:], sys.stdin.read(), os.environ.get("HELM_KUBEAPISERVER")]), file=log)
sys.exit({errors}[len(calls.read_text().splitlines()) - 1])
"""
VALUES = {"registry": {"password": "hunter2"}}


def upgrade(folder, *errors):
    """Run an upgrade whose successive Helm calls end with these errors, and return the calls."""
    program = folder / "helm"
    program.write_text(PROGRAM.format(python=sys.executable, errors=list(errors)))
    program.chmod(0o755)
    variables = {"context": "prod", "pins": "2026-11", "sharing_mode": "NvFractions", "helm": "./helm"}
    spec = read_spec(
        {f"aliquot_{name}": value for name, value in variables.items()}, folder, Problems("prod")
    )
    Helm(spec).install_or_upgrade(spec.components["kai_scheduler"], folder, VALUES, 60)
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


def test_helm_goes_to_the_named_context_with_the_values_on_its_input(tmp_path, monkeypatch):
    monkeypatch.setenv("HELM_KUBEAPISERVER", "https://127.0.0.1:1")
    ((arguments, given, redirection),) = upgrade(tmp_path, None)
    assert "--kube-context=prod" in arguments
    assert "hunter2" not in " ".join(arguments)
    assert json.loads(given) == VALUES
    assert redirection is None


def test_crds_that_are_not_yet_listed_get_one_more_try(tmp_path):
    assert len(upgrade(tmp_path, "Error: ensure CRDs are installed first", None)) == 2


def test_any_other_error_is_final_and_loses_its_secrets(tmp_path):
    with pytest.raises(HelmError, match=r"^cannot apply \*+$"):
        upgrade(tmp_path, "Error: cannot apply hunter2", None)


def test_a_run_pulls_a_chart_once_and_holds_it_to_the_lock_each_time(tmp_path):
    served, program = tmp_path / "served.tgz", tmp_path / "helm"
    served.write_bytes(package(next(each for each in RELEASES if each.version == "v0.18.9")))
    program.write_text(f'#!/bin/sh\nexec cp {served} "${{4#--destination=}}"\n')
    program.chmod(0o755)
    variables = {"context": "prod", "pins": "2026-11", "sharing_mode": "NvFractions", "helm": "./helm"}
    spec = read_spec(
        {f"aliquot_{name}": value for name, value in variables.items()}, tmp_path, Problems("prod")
    )
    shelf, kai = ChartCache(tmp_path / "shelf"), spec.components["kai_scheduler"]

    def digest(spec, component):
        with Helm(spec, shelf).pulled(component) as (_, found):
            return found

    examined = digest(spec, kai)
    served.unlink()

    assert digest(spec, kai) == examined
    with pytest.raises(HelmError):
        digest(spec, replace(kai, version="v0.18.6"))
    with pytest.raises(ChangedChartError):
        digest(replace(spec, digests=Digests({"kai-scheduler:v0.18.9": "sha256:0"}, {})), kai)


@pytest.mark.parametrize("from_upstream", [False, True])
def test_the_mirrors_ca_is_given_to_helm_only_for_the_mirror(user, from_upstream):
    program = user.folder / user.file("helm", PROGRAM.format(python=sys.executable, errors=["Error: stop"]))
    program.chmod(0o755)
    authority = Authority(user.folder / "pki").cert
    inventory = user.inventory(helm="./helm", registry="mirror.invalid", registry_ca_file=str(authority))

    user.run("mirror", "-i", inventory, "--node-os=ubuntu24.04", *["--from-upstream"] * from_upstream)

    pull = " ".join(json.loads((user.folder / "calls").read_text())[0])
    assert (f"--ca-file={authority}" in pull, "mirror.invalid" in pull) == (
        not from_upstream,
        not from_upstream,
    )
