"""The chart's admitter on a node that is born closed: a real kubelet, the real KAI and HAMi-core, and its own RBAC.

The tests follow one node, in order: closed, failing its proof, admitted, and in quarantine.
"""

import json
import sys

import pytest

from aliquot.cluster.node_admission import ADMITTER, CONDITION, AdmissionReason, admission_of
from aliquot.model.spec import SYSTEM_NAMESPACE
from tests.rig import runner_image
from tests.rig.node_library import library_gone
from tests.rig.pods import HALF, Tenant
from tests.rig.settings import ADMISSION_TAINT, NAME, NODE
from tests.rig.sites import wait_for

ACCOUNT = f"system:serviceaccount:{SYSTEM_NAMESPACE}:{ADMITTER}"
DEPLOYMENT = (f"deployment/{ADMITTER}", "-n", SYSTEM_NAMESPACE)
POLICY = "ValidatingAdmissionPolicy 'aliquot-conformance-nodes'"
PATCHES = {
    "label": {"metadata": {"labels": {"nvidia.com/gpu.present": "false"}}},
    "annotation": {"metadata": {"annotations": {"example.dev/note": "x"}}},
    "cordon": {"spec": {"unschedulable": True}},
    "other-taint": {"spec": {"taints": [{"key": "example.dev/other", "effect": "NoSchedule"}]}},
    "own-taint-that-evicts": {"spec": {"taints": [ADMISSION_TAINT | {"effect": "NoExecute"}]}},
    "other-condition": {"status": {"conditions": [{"type": "Ready", "status": "False"}]}},
    "capacity": {"status": {"capacity": {"nvidia.com/gpu": "64"}}},
}


def state(site):
    return admission_of(site.get("node", NODE), ADMISSION_TAINT["key"])


def await_reason(site, reason):
    try:
        return wait_for(f"{CONDITION} to say {reason}", lambda: (now := state(site)).reason is reason and now)
    finally:
        print(site.try_kubectl("logs", *DEPLOYMENT).stdout)


def aliquot_nodes(site, *words):
    done = site.run(
        sys.executable, "-m", "aliquot", "nodes", *words, "-i", site.inventory, f"--cluster={NAME}"
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def tenant(born_closed):
    """A team with one fraction that waits for the closed node."""
    with born_closed.namespace("waiting") as namespace:
        tenant = Tenant(born_closed, namespace)
        tenant.submit(tenant.manifest("half", HALF))
        tenant.unschedulable("half")
        yield tenant


@pytest.fixture(scope="module")
def refused(born_closed, tenant):
    """The node's state after the admitter has first tried it, with the library gone. Afterwards that is back."""
    site, variables = born_closed, born_closed.variables_in_cluster
    runner_image.load(site)
    admission = {"enabled": True, "cluster": NAME, "image": runner_image.IMAGE, "variables": variables}
    values = json.dumps({"sharingMode": variables["aliquot_sharing_mode"], "admission": admission})
    with library_gone(site):
        release = ["admission", "charts/gpu-conformance", "-n", SYSTEM_NAMESPACE, "--values=-"]
        done = site.run("helm", "install", *release, stdin=values)
        assert done.returncode == 0, done.stderr
        failed = await_reason(site, AdmissionReason.PROOF_FAILED)
        return failed, tenant.get("pod", "half")


@pytest.fixture(scope="module")
def admitted(born_closed, refused):
    """The node's state after the repair. A new admitter tries it at once, where the old one would back off."""
    born_closed.kubectl("rollout", "restart", *DEPLOYMENT)
    wait_for("the taint to go", lambda: not state(born_closed).tainted)
    return await_reason(born_closed, AdmissionReason.PROVED)


def test_the_stack_installs_while_the_node_is_closed_to_tenants(born_closed, tenant, settings):
    node = born_closed.get("node", NODE)

    assert node["spec"]["taints"] == [ADMISSION_TAINT]
    assert node["status"]["allocatable"]["nvidia.com/gpu"] == str(settings.gpus)
    assert "nodeName" not in tenant.get("pod", "half")["spec"]


def test_a_node_that_does_not_cap_stays_closed_with_an_event(born_closed, refused):
    failed, waiting = refused

    assert (failed.tainted, waiting["spec"].get("nodeName")) == (True, None)
    assert born_closed.items("events", f"--field-selector=involvedObject.name={NODE},reason=ProofFailed")


def test_the_deployment_admits_the_mended_node_and_the_waiting_tenant_lands_on_it(
    born_closed, tenant, admitted
):
    assert tenant.running("half")["spec"]["nodeName"] == NODE

    written = {write.partition("?")[0] for write in born_closed.stored_writes(ACCOUNT)}
    assert {f"patch /api/v1/nodes/{NODE}", f"patch /api/v1/nodes/{NODE}/status"} <= written
    coverage = born_closed.conform("--profile=read-only")["coverage"]
    assert (coverage["nodes"][NODE]["state"], coverage["covered"], coverage["fractions"]) == ("proved", 1, 1)


@pytest.mark.parametrize("change", PATCHES)
def test_its_account_is_refused_any_other_change_to_the_node(born_closed, admitted, change):
    node = {"apiVersion": "v1", "kind": "Node"} | PATCHES[change]
    node["metadata"] = {"name": NODE} | node.get("metadata", {})
    # This sends one PATCH. `kubectl patch` would first read nodes/status, and RBAC would refuse that.
    apply = ["apply", "--server-side", "--force-conflicts", "--filename=-", f"--as={ACCOUNT}"]
    options = ["--subresource=status"] if "status" in node else []

    done = born_closed.try_kubectl(*apply, *options, stdin=json.dumps(node))

    assert done.returncode != 0
    assert POLICY in done.stderr


def test_its_account_cannot_delete_the_node(born_closed, admitted):
    done = born_closed.try_kubectl("delete", "node", NODE, f"--as={ACCOUNT}", "--dry-run=server")

    assert 'cannot delete resource "nodes"' in done.stderr


def test_a_quarantine_evicts_nobody_and_ends_with_a_proof_beside_the_tenant(born_closed, tenant, admitted):
    before = tenant.running("half")["metadata"]["uid"]

    aliquot_nodes(born_closed, "quarantine", NODE)
    tenant.submit(tenant.manifest("later", HALF))
    tenant.unschedulable("later")
    assert (state(born_closed).tainted, state(born_closed).reason) == (True, AdmissionReason.QUARANTINED)

    aliquot_nodes(born_closed, "admit")
    tenant.running("later")
    assert tenant.running("half")["metadata"]["uid"] == before
