"""Our values against upstream's own charts and CRDs. This needs the chart packages, but no images and no root."""

import json
import subprocess
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from aliquot.helm.chart_keys import ChartKeys
from aliquot.helm.manifests import chart_crds, parse_manifests
from aliquot.helm.program import Helm
from aliquot.inventory.variables import read_spec
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.model.problems import Problems
from aliquot.upstream import pins
from aliquot.upstream.catalog import UPSTREAM
from aliquot.upstream.chart_keys import key_list
from aliquot.upstream.platforms import NODE_IMAGES, PLATFORMS
from aliquot.util import objects
from aliquot.util.merge import merge
from aliquot.util.trees import leaves, unflatten
from aliquot.values.compose import values_for
from aliquot.values.wiring import derive, on_platform
from aliquot_lab import binaries
from aliquot_lab.lifecycle import NodeShape
from tests.deploy.support import running_site
from tests.lab.driver import eventually

SETS = ("2026-06", "2026-08")
COMPONENTS = ("gpu_operator", "kai_scheduler")
EVERYTHING = {
    "aliquot_registry": "mirror.example.com",
    "aliquot_pull_secrets": ["login"],
    "aliquot_pools": [{"name": "a", "kind": "fractional", "taints": [{"key": "gpu"}], "autoscaled": True}],
    "aliquot_gpu_operator_values": {"cdi": {"enabled": False}},
}
CUSTOM_KINDS = {"ClusterPolicy", "Config", "SchedulingShard", "Queue"}


def every_values(pin_set, component):
    """Our values on every platform, in every valid mode; plain, and with every option and each node image."""
    modes = [mode for mode in Mode if mode.enforcer in (None, *pins.shipped()[pin_set].charts)]
    variants = [("standard", {}), *((image, EVERYTHING) for image in NODE_IMAGES)]
    distinct = {}
    for platform in PLATFORMS:
        for mode in modes:
            for image, more in variants:
                variables = {
                    "aliquot_context": "c",
                    "aliquot_pins": pin_set,
                    "aliquot_sharing_mode": mode.value,
                }
                spec = on_platform(read_spec(variables | more, Path(), Problems("c")), platform)
                values = values_for(component, spec, derive(spec, image))
                distinct[json.dumps(values, sort_keys=True)] = values
    return list(distinct.values())


@cache
def render(chart, values):
    command = [binaries.helm(), "template", "release", chart, "--kube-version=1.34.0", "--values=-"]
    done = subprocess.run(command, input=values, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def custom_resources(rendered):
    """With the Config that KAI's hook carries in a ConfigMap."""
    found = parse_manifests(rendered)
    carried = [
        text for each in found if each["kind"] == "ConfigMap" for text in each.get("data", {}).values()
    ]
    found += [item for text in carried if "kind: Config\n" in text for item in parse_manifests(text)]
    return [item for item in found if item["kind"] in CUSTOM_KINDS]


def another(value):
    if isinstance(value, bool):
        return not value
    return f"{value}-other" if isinstance(value, str) else value[1:]


@pytest.fixture(scope="module")
def site(upstream, tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab"), nodes=[NodeShape("cpu-1")]) as running:
        yield running


@pytest.fixture(scope="module", params=[(name, each) for name in SETS for each in COMPONENTS], ids="-".join)
def case(request, upstream, tmp_path_factory):
    pin_set, component = request.param
    wanted = UPSTREAM[component].chart_name, pins.shipped()[pin_set].charts[component]
    package = next(
        (chart.package for chart in upstream.charts if (chart.name, chart.version) == wanted), None
    )
    if package is None:
        pytest.skip(f"{upstream.folder} lacks the chart {' '.join(wanted)}")
    folder = tmp_path_factory.mktemp("chart")
    subprocess.run(["tar", "-xzf", package, "-C", folder], check=True)
    return folder / wanted[0], every_values(pin_set, component)


def test_the_chart_renders_our_values_and_its_crds_accept_the_result(case, site):
    chart, variants = case
    for crd in chart_crds(chart):
        site.cluster.apply({key: value for key, value in crd.items() if key != "status"})
        eventually(
            lambda crd=crd: objects.holds(site.cluster.get(kinds.CRD, objects.name(crd)), "Established")
        )
    resources = [item for values in variants for item in custom_resources(render(chart, json.dumps(values)))]
    assert {item["kind"] for item in resources} in ({"ClusterPolicy"}, {"Config", "SchedulingShard", "Queue"})

    def validate(items):
        command = [
            site.lab.bin / "kubectl",
            f"--kubeconfig={site.lab.kubeconfig}",
            f"--cache-dir={chart.parent}",
        ]
        command += ["create", "--dry-run=server", "--validate=strict", "--filename=-"]
        return subprocess.run(command, input=yaml.safe_dump_all(items), capture_output=True, text=True)

    distinct = list({json.dumps(item): item for item in resources}.values())
    eventually(lambda: validate(distinct[:1]).returncode == 0)
    assert (done := validate(distinct)).returncode == 0, done.stderr
    assert "unknown field" in validate([merge(distinct[0], {"spec": {"noSuchField": 1}})]).stderr


def test_every_key_that_we_set_has_an_effect(case):
    chart, variants = case
    first_with = {}
    for values in variants:
        for path, value in leaves(values):
            first_with.setdefault(path, (values, value))

    def has_effect(path, values, value):
        changed = unflatten(dict(leaves(values)) | {path: another(value)})
        return render(chart, json.dumps(changed)) != render(chart, json.dumps(values))

    assert [".".join(path) for path, found in first_with.items() if not has_effect(path, *found)] == []
    assert not has_effect(("noSuchKey",), variants[0], "x")


def test_preflight_knows_the_charts_keys(case):
    chart, variants = case
    keys = ChartKeys(chart)
    defaults = yaml.safe_load((chart / "values.yaml").read_text())
    paths = {path for values in (defaults, *variants) for path, _ in leaves(values)}
    assert [path for path in paths if keys.first_unknown(path)] == []
    assert keys.first_unknown(("operator", "replicas")) == ("operator", "replicas")


def test_the_listed_keys_are_the_charts(upstream, tmp_path):
    names = {each.chart_name: name for name, each in UPSTREAM.items()}
    for index, chart in enumerate(each for each in upstream.charts if each.name in names):
        (folder := tmp_path / str(index)).mkdir()
        subprocess.run(["tar", "-xzf", chart.package, "-C", folder], check=True)
        assert key_list(names[chart.name], chart.version).paths == ChartKeys(folder / chart.name).paths
    assert any(tmp_path.iterdir())


def test_helm_names_the_charts_crds_but_none_of_a_disabled_subchart(case):
    chart, variants = case
    helm = Helm(SimpleNamespace(helm=str(binaries.helm(4))))
    component = SimpleNamespace(release="release", namespace="namespace")
    shipped = chart_crds(chart)
    without_nfd = [crd for crd in shipped if crd["spec"]["group"] != "nfd.k8s-sigs.io"]

    def installed(nfd):
        return helm.crds(component, chart, merge(variants[0], {"nfd": {"enabled": nfd}}), "v1.34.0")

    assert (len(without_nfd) < len(shipped)) == (chart.name == "gpu-operator")
    assert (installed(nfd=True), installed(nfd=False)) == (shipped, without_nfd)
