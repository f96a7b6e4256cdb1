"""Pods that pass the real admission chain and then lack their cap are named by the audit and by `why`."""

import json

import pytest

from aliquot.cli import main
from aliquot.kube import kinds
from tests.cluster.fraction_pods import CUDA_IMAGE, LIMIT, VISIBLE, container, variable
from tests.lab.driver import eventually
from tests.shared_labs import HAMI_CORE
from tests.suite.support import only

pytestmark = pytest.mark.lab(HAMI_CORE)

TENTH = {"gpu-fraction": "0.1"}
OWN_VOLUME = {"name": "kai-resource-isolator-vgpu", "emptyDir": {}}


def run(site, name, annotations, *containers, **spec):
    spec = {"schedulerName": "kai-scheduler", "containers": list(containers or [container("main")]), **spec}
    metadata = {"name": name, "namespace": "default", "annotations": annotations}
    site.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def test_the_audit_and_why_name_the_same_pods(site, capsys):
    causes = {
        "meshed": [],
        "whole": [],
        "own-volume": ["library-bypassed"],
        "device-limit": ["limit-too-high"],
        "no-request": ["no-request"],
        "annotation-removed": ["invalid-request"],
        "gpu-edited": ["other-gpus"],
        "debugged": ["other-container"],
    }
    run(
        site,
        "meshed",
        TENTH | {"gpu-fraction-container-name": "main"},
        container("istio-proxy"),
        container("main"),
    )
    whole = container("main", image=CUDA_IMAGE, resources={"limits": {"nvidia.com/gpu": "1"}})
    run(site, "whole", {}, whole, runtimeClassName="nvidia")
    run(site, "own-volume", TENTH, volumes=[OWN_VOLUME])
    run(site, "device-limit", TENTH, container("main", variable(f"{LIMIT}_0", "40g")))
    on_gpu_node = {"runtimeClassName": "nvidia", "nodeSelector": {"nvidia.com/gpu.present": "true"}}
    run(site, "no-request", {}, container("main", variable(VISIBLE, "all")), **on_gpu_node)
    for name in ("annotation-removed", "gpu-edited", "debugged"):
        run(site, name, TENTH)
    eventually(lambda: all(site.driver.pod(name)["status"]["phase"] == "Running" for name in causes))

    def patch(kind, name, change, subresource=""):
        site.driver.request("PATCH", kind.path("default", name) + subresource, change)

    removed = dict.fromkeys(("gpu-fraction", "nvidia.com/container.main.gpu-memory.request"))
    patch(kinds.POD, "annotation-removed", {"metadata": {"annotations": removed}})
    prefix = site.driver.pod("gpu-edited")["metadata"]["annotations"]["runai/shared-gpu-configmap"]
    patch(kinds.CONFIG_MAP, f"{prefix}-0", {"data": {VISIBLE: "all"}})
    debugger = container("debugger", image=CUDA_IMAGE)
    patch(kinds.POD, "debugged", {"spec": {"ephemeralContainers": [debugger]}}, "/ephemeralcontainers")

    result = site.conform(*only("audit.caps"))

    expected = {f"default/{name}": found for name, found in causes.items() if found}
    evidence = result["audit.caps"]["evidence"]
    assert (result.status, evidence["causes"], set(evidence["uncapped_pods"])) == (1, expected, set(expected))
    for name, found in causes.items():
        capsys.readouterr()
        status = main(["why", f"default/{name}", "-i", str(site.lab.inventory), "--cluster=lab", "--json"])
        ids = [each["id"] for each in json.loads(capsys.readouterr().out)["causes"]]
        assert (status, bool({"not-capped", "gpu-without-request"} & set(ids))) == (
            int(bool(found)),
            bool(found),
        ), name
