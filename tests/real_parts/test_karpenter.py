"""charts/gpu-pools against Karpenter's own CRDs, on the lab's API server. No Karpenter controller runs."""

import pytest
import yaml

from aliquot.errors import RefusedError
from aliquot.kube import ApiError, kinds
from aliquot.resources import CHARTS
from aliquot.upstream.node_labels import PROFILE_LABEL
from aliquot.util import objects
from aliquot_lab.lifecycle import NodeShape
from tests.deploy.support import running_site
from tests.lab.driver import eventually

CHART = CHARTS / "gpu-pools"


@pytest.fixture(scope="module")
def site(upstream, tmp_path_factory):
    files = [
        upstream.folder / "karpenter" / f"karpenter.sh_{plural}.yaml"
        for plural in ("nodeoverlays", "nodepools")
    ]
    if missing := [f"karpenter/{path.name}" for path in files if not path.is_file()]:
        pytest.skip(f"the upstream folder lacks {' and '.join(missing)}; see docs/development/karpenter.md")
    with running_site(tmp_path_factory.mktemp("lab"), nodes=[NodeShape("cpu-1")]) as site:
        for path in files:
            site.cluster.create(yaml.safe_load(path.read_text()))
        eventually(
            lambda: all(site.cluster.snapshot(kind)[1] for kind in (kinds.NODE_OVERLAY, kinds.NODE_POOL))
        )
        site.ensure_namespace("gpu-operator")
        yield site


def test_the_overlays_are_stored_as_written_and_a_bad_one_is_not(site):
    site.helm("install", "pools", CHART, f"--values={CHART / 'example.yaml'}")

    written = [each for each in yaml.safe_load_all(site.helm("get", "manifest", "pools")) if each]
    overlays = [each for each in written if each["kind"] == "NodeOverlay"]
    stored = {objects.name(each): each["spec"] for each in site.cluster.list(kinds.NODE_OVERLAY)}
    assert stored == {objects.name(each): each["spec"] for each in overlays}
    assert [spec["capacity"] for spec in stored.values()] == [
        {"nvidia.com/gpu": "4"},
        {"nvidia.com/gpu": "16"},
    ]
    bad = overlays[0] | {
        "metadata": {"name": "bad"},
        "spec": overlays[0]["spec"] | {"capacity": {"cpu": "4"}},
    }
    with pytest.raises(ApiError, match="restricted"):
        site.cluster.create(bad)


def test_preflight_reads_a_real_node_pool_and_its_fix_is_accepted(site):
    pool = {
        "name": "dev",
        "kind": "time_sliced",
        "selector": {"pool": "dev"},
        "replicas": 4,
        "autoscaled": True,
    }
    site.declare(pools=[pool | {"karpenter": {"gpu_counts": [1]}}])
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "gpu"}
    template = {
        "metadata": {"labels": {"pool": "dev"}},
        "spec": {"nodeClassRef": node_class, "requirements": []},
    }
    manifest = {"apiVersion": kinds.NODE_POOL.api_version, "kind": "NodePool", "metadata": {"name": "dev"}}
    site.cluster.create(manifest | {"spec": {"template": template}})
    with pytest.raises(RefusedError, match=f"Put {PROFILE_LABEL}: aliquot-time-sliced-4 in"):
        site.preflight()

    labels = {PROFILE_LABEL: "aliquot-time-sliced-4"}
    site.cluster.patch(kinds.NODE_POOL, "dev", {"spec": {"template": {"metadata": {"labels": labels}}}})
    assert not any("karpenter" in remark for remark in site.preflight()[1].remarks)
