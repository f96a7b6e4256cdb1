"""`aliquot nodes admit` with real probes, in a lab whose GPU nodes are born with the admission taint."""

import json
import random
import signal
import subprocess
import sys

import pytest

from aliquot.cli import main
from aliquot.cluster.node_admission import AdmissionReason
from aliquot.cluster.node_closing import close_node
from aliquot.cluster.proofs.store import read_proofs, shard_of, withdraw_proofs
from aliquot.kube import kinds
from aliquot.nodes.workspace import ADMISSION_QUEUE
from aliquot.suite.pods.manifests import ADMISSION_LABEL, NAMESPACE
from aliquot_lab.lifecycle import running
from tests.lab.driver import eventually, kai_pod
from tests.nodes.labs import ADMISSION, KEY, NODES, events, install, state
from tests.suite.support import only, site_of

in_shared_lab = pytest.mark.lab(ADMISSION)
FRACTIONAL = ("--node=gpu-1", "--node=gpu-2")
# Arguments: the object at whose first write one thread starts to count, or "" to count all writes; the fatal number.
KILLED_AFTER_A_WRITE = """
import itertools, os, signal, sys, threading
from aliquot.cli import main
from aliquot.kube.transport import Transport

send, writes, thread, first, fatal = Transport.json, itertools.count(1), threading.local(), *sys.argv[1:3]

def send_and_count(transport, request, *rest):
    answer = send(transport, request, *rest)
    if request.method != "GET":
        thread.counts = getattr(thread, "counts", False) or request.path.endswith(first)
        if thread.counts and next(writes) == int(fatal):
            os.write(1, f"killed after {request.method} {request.path}".encode())
            os.kill(os.getpid(), signal.SIGKILL)
    return answer

Transport.json = send_and_count
sys.exit(main(sys.argv[3:]))
"""


@pytest.fixture
def site(lab):
    with site_of(lab) as found:
        yield found


def command(site, action, *arguments):
    return ["nodes", action, "-i", str(site.lab.inventory), "--cluster=lab", *arguments]


def admit(site, capsys, *arguments):
    """Return the exit code and each node's outcome."""
    capsys.readouterr()
    code = main(command(site, "admit", "--json", "--timeout=120", *arguments))
    output, progress = capsys.readouterr()
    print(progress, output)
    return code, {each["node"]: each["outcome"] for each in json.loads(output)["nodes"]}


def record(site):
    return {entry.name: entry for entry in read_proofs(site.cluster).entries.values()}


def leftovers(site):
    found = [site.cluster.get(kinds.QUEUE, ADMISSION_QUEUE), *site.cluster.list(kinds.LEASE, NAMESPACE)]
    for kind in (kinds.POD, kinds.CONFIG_MAP):
        found += site.cluster.list(kind, NAMESPACE, labels=ADMISSION_LABEL)
    return [each["metadata"]["name"] for each in found if each and each["metadata"]["name"] != "aliquot-run"]


@in_shared_lab
def test_the_sound_node_gets_the_waiting_tenant_and_the_broken_one_stays_closed(site, capsys):
    site.lab.inject("memory-hook-skipped", node="gpu-2")
    site.driver.refusal(kai_pod("waiting", {"gpu-fraction": "0.5"}, nodeSelector={"pool": "shared"}))
    # While this pod is unschedulable, KAI's binder opens no shared GPU, not even for a probe.
    eventually(lambda: site.cluster.list(kinds.POD, "kai-scale-adjust"))

    code, outcomes = admit(site, capsys)

    assert code == 1
    assert outcomes == {"gpu-1": "Proved", "gpu-2": "ProofFailed", "whole-1": "Proved", "sliced-1": "Proved"}
    assert [name for name in outcomes if state(site.cluster, name).tainted] == ["gpu-2"]
    assert events(site.cluster, "gpu-2")[-1] == state(site.cluster, "gpu-2").reason == "ProofFailed"
    assert {name: (bool(each.proof), list(each.failures)) for name, each in record(site).items()} == {
        "gpu-1": (True, []),
        "gpu-2": (False, ["memory.past-share"]),
    }
    assert leftovers(site) == []
    assert site.driver.report("waiting")["total_mib"] == 20480
    tenant = eventually(lambda: (pod := site.driver.pod("waiting"))["status"]["phase"] == "Running" and pod)
    assert tenant["spec"]["nodeName"] == "gpu-1"

    # The repaired node opens, and so does a quarantined one, whose only card now has a tenant.
    site.lab.clear_faults()
    assert main(command(site, "quarantine", "gpu-1")) == 0

    assert admit(site, capsys) == (0, {"gpu-1": "Proved", "gpu-2": "Proved"})
    assert not any(each.failures for each in record(site).values())
    assert site.is_undisturbed(tenant)


@in_shared_lab
@pytest.mark.soak
def test_a_time_sliced_node_with_a_tenant_is_proved_without_opening_its_card(site, capsys):
    assert admit(site, capsys, "--node=sliced-1") == (0, {"sliced-1": "Proved"})
    tenant = site.tenant("slice", nodeSelector={"pool": "sliced"})
    assert main(command(site, "quarantine", "sliced-1")) == 0

    assert admit(site, capsys, "--node=sliced-1") == (0, {"sliced-1": "Proved"})

    assert "kernel" not in state(site.cluster, "sliced-1").message
    assert site.is_undisturbed(tenant)


@in_shared_lab
def test_a_watch_and_the_suite_leave_each_others_probes_and_results_alone(site):
    assert main(command(site, "admit", "--node=gpu-1")) == 0
    withdraw_proofs(site.cluster)
    suite = site.start("--node=gpu-1", *only("memory.past-share", "memory.within-share"))
    watch = subprocess.Popen(
        [sys.executable, "-m", "aliquot", *command(site, "admit", "--watch", *FRACTIONAL)]
    )
    try:
        while suite.process.poll() is None:
            eventually(lambda: not state(site.cluster, "gpu-2").tainted)
            close_node(site.cluster, "gpu-2", KEY, "Again.")
        eventually(lambda: not state(site.cluster, "gpu-2").tainted)
    finally:
        watch.terminate()

    assert (suite.result().status, watch.wait(60)) == (0, 0)
    assert not {"Untested", "ProofFailed"} & set(events(site.cluster, "gpu-2"))
    assert {name for name, each in record(site).items() if each.proof} == {"gpu-1", "gpu-2"}
    assert leftovers(site) == []


@in_shared_lab
@pytest.mark.soak
@pytest.mark.lasts(200)
def test_killed_at_20_seeded_points_it_never_leaves_an_unproved_node_open(site):
    site.lab.inject("memory-hook-skipped", node="gpu-2")

    def run_until_write(first, number):
        close_node(site.cluster, "gpu-1", KEY, "Again.")
        withdraw_proofs(site.cluster)  # so a proof in the record is this run's
        arguments = [first, str(number), *command(site, "admit", *FRACTIONAL)]
        return subprocess.run(
            [sys.executable, "-c", KILLED_AFTER_A_WRITE, *arguments], capture_output=True, text=True
        )

    # Seven points are among the sound node's last writes, which record, clean up, publish and lift.
    seeded = random.Random(15)
    points = [("", number) for number in seeded.sample(range(1, 40), 13)]
    points += [(shard_of("gpu-1"), number) for number in seeded.sample(range(1, 9), 7)]
    seeded.shuffle(points)
    opened = []
    for point in points:
        killed = run_until_write(*point)

        assert killed.returncode == -signal.SIGKILL, killed.stderr
        sound, broken = state(site.cluster, "gpu-1"), state(site.cluster, "gpu-2")
        print(killed.stdout, sound.tainted, sound.reason)
        assert broken.tainted
        assert broken.reason is not AdmissionReason.PROVED
        if not sound.tainted or sound.reason is AdmissionReason.PROVED:
            assert record(site)["gpu-1"].proof
            assert sound.reason is AdmissionReason.PROVED
        opened.append(not sound.tainted)

    assert set(opened) == {True, False}
    assert run_until_write("", 0).returncode == 1
    assert not state(site.cluster, "gpu-1").tainted
    assert leftovers(site) == []


@pytest.mark.soak
@pytest.mark.parametrize("mode", ["HamiCore", "NonMemoryEnforced", "Disabled"])
def test_every_mode_admits_its_nodes(tmp_path, capsys, mode):
    with running(tmp_path / "lab", mode=mode, nodes=NODES) as lab, site_of(lab) as site:
        install(lab)
        if mode == "HamiCore":
            lab.inject("hami-library-missing", node="gpu-2")

        code, outcomes = admit(site, capsys)

        closed = [name for name in outcomes if state(site.cluster, name).tainted]
        assert (code, closed) == ((1, ["gpu-2"]) if mode == "HamiCore" else (0, []))
        assert bool(record(site)) == (mode == "HamiCore")
