"""The ServiceAccounts of charts/gpu-conformance that may write a Node, on the lab's real API server."""

import base64
import json
import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
import urllib3
import yaml

from aliquot.cluster.node_admission import CONDITION, AdmissionReason, admission_of, taint
from aliquot.cluster.node_closing import close_node, quarantine_node
from aliquot.inventory.loader import load_spec
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.nodes.nominations import POD_CONDITION, keeping_room
from aliquot.upstream.karpenter import POOL_LABEL
from aliquot.util.trees import dig
from aliquot_lab.shapes import NodeShape
from tests.charts.test_admitter_chart import ADMITTER, HOME, SUITE
from tests.lab.driver import eventually
from tests.nodes.labs import ADMISSION, KEY, NODES, events, install_chart
from tests.shared_labs.specs import LabSpec
from tests.suite.support import site_of
from tests.suite.test_narrow_rbac import kubeconfig_of

pytestmark = pytest.mark.lab(ADMISSION)

POLICY = f"{SUITE}-nodes"
CRON_JOB = kinds.Kind("batch/v1", "CronJob", "cronjobs", True)
OURS, OTHER = taint(KEY), {"key": "example.com/other", "effect": "NoSchedule"}
HOMES = {ADMITTER: HOME, SUITE: SUITE}
SUBJECT = "subject"
"""The name of a Node that no kubelet runs, so that nothing but the test changes it."""
IN_A_POD = """
import pathlib, sys
from aliquot.cli import main
from aliquot.fleet import in_cluster
in_cluster.SERVICE_ACCOUNT_FOLDER = pathlib.Path.cwd()
sys.exit(main())
"""


@pytest.fixture(scope="module")
def site(lab_pool):
    with lab_pool.borrow(ADMISSION) as lab, site_of(lab) as site:
        yield site


@pytest.fixture(scope="module")
def clients(site):
    """A client for each ServiceAccount, once the policy is in force, and a closed Node for them to patch."""
    metadata = {"name": SUBJECT, "labels": {"a": "b"}, "annotations": {"a": "b"}}
    node = {"metadata": metadata, "spec": {"taints": [OTHER, OURS]}}
    node["status"] = {"conditions": [condition("Other", "True"), condition(CONDITION, "False")]}
    site.cluster.create({"apiVersion": "v1", "kind": "Node", **node})
    context = yaml.safe_load(site.lab.kubeconfig.read_text())["contexts"][0]["name"]
    found = {name: Cluster(context, kubeconfig_of(site, home, name)) for name, home in HOMES.items()}
    eventually(lambda: not is_accepted(found[ADMITTER], {"metadata": {"labels": {"a": "c"}}}), seconds=20)
    yield found
    site.cluster.delete(kinds.NODE, SUBJECT)
    for client in found.values():
        client.close()


def condition(kind, status):
    return {"type": kind, "status": status, "reason": "Tested"}


def is_accepted(client, change, subresource=None):
    """Return whether a dry run of a patch passes. `change` is the patch, or makes it from the Node's taints."""
    while True:
        node = client.get(kinds.NODE, SUBJECT)
        patch = change
        if callable(change):
            # The node controller adds taints of its own.
            metadata = {"resourceVersion": node["metadata"]["resourceVersion"]}
            patch = {"metadata": metadata, "spec": {"taints": change(node["spec"]["taints"])}}
        try:
            return bool(
                client.patch(
                    kinds.NODE, SUBJECT, patch, dry_run=True, strategic=True, subresource=subresource
                )
            )
        except ApiError as error:
            if error.status == 403 and POLICY in error.message and "The chart" in error.message:
                return False
            if error.status != 409:
                raise


def without(entry):
    return lambda taints: [each for each in taints if each != entry]


def conditions(*entries):
    return {"status": {"conditions": list(entries)}}


OWNER = {"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"}
METADATA = {
    "a new label": {"labels": {"new": "b"}},
    "a changed label": {"labels": {"a": "c"}},
    "a label removed": {"labels": {"a": None}},
    "all labels removed": {"labels": None},
    "an annotation": {"annotations": {"a": "c"}},
    "all annotations removed": {"annotations": None},
    "a finalizer": {"finalizers": ["example.com/hold"]},
    "an owner": {"ownerReferences": [OWNER]},
}
NEVER = {
    **{
        f"{what}{via}": ({"metadata": change}, part)
        for what, change in METADATA.items()
        for via, part in (("", None), (" by status", "status"))
    },
    "cordoning": ({"spec": {"unschedulable": True}}, None),
    "a provider id": ({"spec": {"providerID": "example://1"}}, None),
    "another taint": (lambda taints: [*taints, OTHER | {"key": "example.com/new"}], None),
    "another taint removed": (without(OTHER), None),
    "another taint changed": (
        lambda taints: [each | {"value": "x"} if each == OTHER else each for each in taints],
        None,
    ),
    "all taints removed": ({"spec": {"taints": None}}, None),
    "its key with NoExecute": (lambda taints: [*taints, OURS | {"effect": "NoExecute"}], None),
    "Ready": (conditions(condition("Ready", "True")), "status"),
    "another condition changed": (conditions(condition("Other", "False")), "status"),
    "another condition removed": (conditions({"type": "Other", "$patch": "delete"}), "status"),
    "capacity": ({"status": {"capacity": {"nvidia.com/gpu": "8"}}}, "status"),
    "the boot id": ({"status": {"nodeInfo": {"bootID": "new"}}}, "status"),
    "an address": ({"status": {"addresses": [{"type": "Hostname", "address": "new"}]}}, "status"),
    "its condition with a label": (
        conditions(condition(CONDITION, "False")) | {"metadata": {"labels": {"a": "c"}}},
        "status",
    ),
}
OPENING = {
    "the taint lifted": (without(OURS), None),
    "the condition true": (conditions(condition(CONDITION, "True")), "status"),
    "the condition removed": (conditions({"type": CONDITION, "$patch": "delete"}), "status"),
}


@pytest.mark.parametrize("account", HOMES)
def test_no_other_change_to_a_node_passes_and_only_the_admitter_opens_one(site, clients, account):
    changes = NEVER | OPENING

    accepted = {what for what, change in changes.items() if is_accepted(clients[account], *change)}

    assert accepted == (OPENING.keys() if account == ADMITTER else set())
    assert all(is_accepted(site.cluster, *change) for change in changes.values())


def test_the_admitter_may_nominate_a_waiting_pod_and_change_nothing_else_of_a_pod(site, clients):
    def accepts(client, name, change):
        try:
            return bool(
                client.patch(
                    kinds.POD, name, change, "default", dry_run=True, strategic=True, subresource="status"
                )
            )
        except ApiError as error:
            if error.status != 403 or f"{SUITE}-nominations" not in error.message:
                raise
            return False

    def nominee():
        return dig(site.cluster.get(kinds.POD, "waiting", "default"), "status.nominatedNodeName")

    one_gpu = {"nvidia.com/gpu": "1"}
    launched = {
        "metadata": {"name": SUBJECT, "labels": {POOL_LABEL: "gpu"}},
        "spec": {"taints": [OURS]},
        "status": {"allocatable": one_gpu},
    }
    others = [{"metadata": change} for change in METADATA.values() if "ownerReferences" not in change]
    others += [{"status": {"phase": "Failed"}}, conditions(condition("PodScheduled", "True"))]
    spec = {
        "containers": [{"name": "work", "image": "example.com/trainer:1", "resources": {"limits": one_gpu}}],
        "schedulerName": "none",
    }
    try:
        for name, more in ("waiting", {}), ("bound", {"nodeName": SUBJECT}):
            metadata = {"name": name, "namespace": "default", "labels": {"a": "b"}, "annotations": {"a": "b"}}
            site.cluster.create(
                {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec | more}
            )
        eventually(
            lambda: not accepts(clients[ADMITTER], "bound", conditions(condition(POD_CONDITION, "True"))),
            seconds=20,
        )

        refused = condition("PodScheduled", "False") | {"reason": "Unschedulable"}
        site.cluster.patch(kinds.POD, "waiting", conditions(refused), "default", subresource="status")
        with keeping_room(clients[ADMITTER], load_spec(site.lab.inventory, "lab"), launched, lambda: None):
            assert nominee() == SUBJECT
        assert nominee() is None
        assert [each for each in others if accepts(clients[ADMITTER], "waiting", each)] == []
        assert all(accepts(site.cluster, "waiting", each) for each in others)
    finally:
        for name in ("waiting", "bound"):
            site.cluster.delete(kinds.POD, name, "default", grace_seconds=0)


def test_the_nightly_run_can_quarantine_a_node(site, clients):
    site.cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "open"}})
    try:
        found = admission_of(quarantine_node(clients[SUITE], "open", KEY, "it failed"), KEY)
    finally:
        site.cluster.delete(kinds.NODE, "open")

    assert (found.tainted, found.reason) == (True, AdmissionReason.QUARANTINED)
    assert events(site.cluster, "open") == [AdmissionReason.QUARANTINED]


def test_the_admitter_can_touch_nothing_of_a_tenant_or_of_the_stack(clients):
    elsewhere = [(verb, "", "pods", "default") for verb in ("create", "patch", "delete")]
    elsewhere += [("create", "", f"pods/{part}", "default") for part in ("eviction", "exec")]
    elsewhere += [(verb, "", "nodes") for verb in ("create", "update", "delete")]
    elsewhere += [("get", "", "secrets", HOME), ("create", "", "pods", HOME), ("get", "", "nodes/proxy")]
    elsewhere += [("patch", "coordination.k8s.io", "leases", HOME), ("patch", "", "configmaps", HOME)]

    assert clients[ADMITTER].may("create", "", "pods", SUITE)
    assert [each for each in elsewhere if clients[ADMITTER].may(*each)] == []
    assert not clients[SUITE].may("patch", "apps", "deployments", HOME)


def test_the_admitters_pod_meets_the_restricted_pod_security_level(site):
    pod = site.cluster.get(kinds.DEPLOYMENT, ADMITTER, HOME)["spec"]["template"]
    pod["metadata"] |= {"name": "admitter", "namespace": SUITE}
    pod["spec"] |= {"serviceAccountName": SUITE, "serviceAccount": SUITE}

    assert site.cluster.create({"apiVersion": "v1", "kind": "Pod", **pod}, dry_run=True)


@contextmanager
def running_as_its_pod(site, account, folder, *more):
    """Run the command of the admitter's or the nightly pod, with its Secret's files and its ServiceAccount's token."""
    home = HOMES[account]
    if account == ADMITTER:
        pod = site.cluster.get(kinds.DEPLOYMENT, ADMITTER, home)["spec"]["template"]["spec"]
    else:
        pod = dig(site.cluster.get(CRON_JOB, SUITE, home), "spec.jobTemplate.spec.template.spec")
    config = yaml.safe_load(kubeconfig_of(site, home, account).read_text())
    server = config["clusters"][0]["cluster"]
    files = site.cluster.get(kinds.SECRET, pod["volumes"][0]["secret"]["secretName"], home)["data"]
    folder.mkdir()
    for name, content in (files | {"ca.crt": server["certificate-authority-data"]}).items():
        (folder / name).write_bytes(base64.b64decode(content))
    (folder / "token").write_text(config["users"][0]["user"]["token"])
    address = urllib3.util.parse_url(server["server"])
    environment = os.environ | {
        "KUBERNETES_SERVICE_HOST": address.host,
        "KUBERNETES_SERVICE_PORT": str(address.port),
    }
    arguments = [each.replace("/inventory/", "") for each in pod["containers"][0]["args"]]
    with subprocess.Popen(
        [sys.executable, "-c", IN_A_POD, *arguments, *more], cwd=folder, env=environment
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def state_of(site, node):
    found = admission_of(site.cluster.get(kinds.NODE, node), KEY)
    return found.tainted, found.reason


@contextmanager
def admitter(site, folder):
    """Run the Deployment's command, and provide a function that returns its metrics."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"

    def metrics():
        assert process.poll() is None
        with suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"http://{address}/metrics", retries=False).data.decode()
        return ""

    with running_as_its_pod(site, ADMITTER, folder, f"--listen={address}", "--verbose") as process:
        yield metrics
    assert process.returncode == 0


def assert_nothing_refused(capfd):
    """Assert that the admitter has logged its requests, and that none was forbidden."""
    requests = re.findall(r"(?m)^(.*) -> (\d+) in", capfd.readouterr().err)
    assert requests
    assert [request for request, status in requests if status == "403"] == []


def test_the_deployments_command_admits_each_kind_of_node_with_the_charts_rights(site, tmp_path, capfd):
    names = [node.name for node in NODES if node.gpus]
    assert all(state_of(site, name)[0] for name in names)

    with admitter(site, tmp_path / "pod") as metrics:
        eventually(lambda: f'tries_total{{cluster="lab",reason="Proved"}} {len(names)}' in metrics())

    assert {state_of(site, name) for name in names} == {(False, AdmissionReason.PROVED)}
    assert {events(site.cluster, name)[-1] for name in names} == {AdmissionReason.PROVED}
    assert site.cluster.list(kinds.POD, SUITE) == []
    assert_nothing_refused(capfd)


@pytest.mark.soak
@pytest.mark.parametrize("mode", ["NvFractions", "HamiCore"])
def test_the_nightly_run_closes_half_of_a_broken_pool_and_the_admitter_opens_only_what_is_sound(
    tmp_path, mode, capfd
):
    nodes = [NodeShape("cpu-1", gpus=0), NodeShape("gpu-1", gpus=2), NodeShape("gpu-2", gpus=2)]
    with LabSpec("two", mode, nodes=nodes).running(tmp_path / "lab") as lab, site_of(lab) as site:
        install_chart(site, mode)
        lab.inject("cap-doubled")

        with running_as_its_pod(site, SUITE, tmp_path / "nightly", "--check=memory.past-share") as nightly:
            assert nightly.wait() == 1

        (cluster,) = json.loads((tmp_path / "nightly/report/fleet.json").read_text())["clusters"]
        done = {each["action"]: each["node"] for each in cluster["quarantine"]}
        assert state_of(site, done["closed"]) == (True, AdmissionReason.QUARANTINED)
        assert state_of(site, done["held_back"]) == (False, None)

        with admitter(site, tmp_path / "admitter") as metrics:
            close_node(site.cluster, done["held_back"], KEY, "it is new")
            eventually(lambda: f'node="{done["held_back"]}",pool="default",reason="ProofFailed"' in metrics())
            lab.clear_faults()
            close_node(site.cluster, done["held_back"], KEY, "it is mended")
            eventually(lambda: state_of(site, done["held_back"]) == (False, AdmissionReason.PROVED))

        assert state_of(site, done["closed"]) == (True, AdmissionReason.QUARANTINED)
        assert_nothing_refused(capfd)
