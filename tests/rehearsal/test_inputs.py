"""These tests need no cluster: what a rehearsal refuses, and what it hands on to site.yml and to a lab."""

from types import SimpleNamespace

import pytest
import yaml

from aliquot import cli
from aliquot.errors import ClusterError
from aliquot.inventory.loader import Inventory
from aliquot.model.rehearsal_record import fingerprint
from aliquot.rehearsal import round_trip
from aliquot.rehearsal.cluster_profile import read_cluster_profile
from aliquot.rehearsal.stacks import DeclaredStack
from aliquot.resources import PINS
from aliquot_lab.shapes import NodeShape
from tests.deploy.support import node
from tests.rehearsal.support import spec

UID = "00000000-0000-4000-8000-000000000000"
HOST = {
    "aliquot_context": "a",
    "aliquot_kubeconfig": "absent.conf",
    "aliquot_pins": "2026-08",
    "aliquot_sharing_mode": "HamiCore",
}


def inventory(folder, **variables):
    path = folder / "hosts.yml"
    path.write_text(yaml.safe_dump({"gpu_clusters": {"hosts": {"prod": HOST | variables}}}))
    return path


@pytest.mark.parametrize(
    ("is_marked", "flags", "code", "complaint"),
    [
        (False, ["--to", "2026-10"], 1, "prod is not a rehearsal cluster"),
        (True, ["--to", "2026-08"], 2, "nothing to rehearse"),
        (False, ["--to", "2026-08", "--lab"], 2, "nothing to rehearse"),
        (True, ["--to", "2026-09"], 2, "2026-09 is neither a shipped pin set"),
        (True, ["--to", "2026-06"], 2, "pin set 2026-06 has no HAMi isolator"),
    ],
)
def test_a_refusal_comes_before_any_contact(tmp_path, capsys, is_marked, flags, code, complaint):
    path, folder = inventory(tmp_path, aliquot_rehearsal=is_marked), tmp_path / "record"

    assert cli.main(["rehearse", "-i", str(path), "--cluster=prod", f"--report-dir={folder}", *flags]) == code
    assert complaint in capsys.readouterr().err
    assert not folder.exists()


def test_the_cluster_is_declared_anew_with_its_text_and_paths_unchanged(tmp_path):
    (tmp_path / "kai.yml").write_text("global: {jsonLog: true}\n")
    text = {"a": "{% raw %}{{ .Values.x }} {# é #}{% endraw %}", "b": "010", "c": "no", "{{ d }}": 1}
    path = inventory(
        tmp_path, aliquot_kai_scheduler_values=text, aliquot_kai_scheduler_values_files=["kai.yml"]
    )
    stack = DeclaredStack("prod", *Inventory(path).variables("prod")).at("2026-11", "NvFractions", tmp_path)
    (elsewhere := tmp_path / "elsewhere").mkdir()

    copy = stack.write(elsewhere)

    assert "Values" not in copy.read_text()
    written, base = Inventory(copy).variables("prod")
    assert DeclaredStack("prod", written | stack.private_variables, base).spec == stack.spec
    assert stack.spec.components["kai_scheduler"].values["a"] == "{{ .Values.x }} {# é #}"
    assert (stack.spec.pins, stack.spec.kubeconfig) == ("2026-11", tmp_path / "absent.conf")
    assert copy.stat().st_mode & 0o077 == 0


def gpu_node(name, model="NVIDIA-A100-SXM4-40GB", mib="40960", labels=None, **more):
    found = {"nvidia.com/gpu.product": model, "nvidia.com/gpu.memory": mib, "nvidia.com/gpu.count": "4"}
    found |= {"kubernetes.io/hostname": name, "nvidia.com/cuda.driver-version.full": "615.71.09"}
    return node(name, labels=found | (labels or {}), **more)


def facts(platform, *nodes):
    return SimpleNamespace(record=None, platform=platform, nodes=list(nodes))


def test_a_lab_gets_one_node_of_each_kind():
    taint = {"key": "team", "value": "ml", "effect": "NoSchedule"}
    pools = [
        {"name": "t4", "kind": "fractional", "selector": {"pool": "t4"}},
        {"name": "rest", "kind": "exclusive"},
    ]
    nodes = [gpu_node("a"), gpu_node("b"), gpu_node("down", mib="1024", ready=False)]
    nodes.append(gpu_node("c", "Tesla-T4", "15360", {"pool": "t4"}, taints=[taint]))

    profile = read_cluster_profile(spec(pools=pools), facts("rke2", *nodes))

    rare, common = (NodeShape(**shape) for shape in profile.shapes)
    assert (common.gpus, common.gpu_memory_mib, common.labels, common.host_driver) == (4, 40960, {}, None)
    assert (rare.gpu_model, rare.labels, rare.taint_objects()) == ("Tesla T4", {"pool": "t4"}, [taint])
    assert rare.runtime_socket == "/run/k3s/containerd/containerd.sock"


def test_a_lab_says_where_it_is_unlike_the_cluster():
    amazon = read_cluster_profile(spec(), facts("eks", gpu_node("a", osImage="Amazon Linux 2023")))
    openshift = read_cluster_profile(spec(), facts("openshift", gpu_node("a")))

    assert (amazon.node_image, amazon.shapes[0]["host_driver"]) == ("amazon_linux", "615.71.09")
    assert "toolkit's version" in amazon.notes[-1]
    assert openshift.platform == "generic"
    assert "Someone else installs the GPU Operator" in openshift.notes[1]
    with pytest.raises(ClusterError, match="no Ready GPU node"):
        read_cluster_profile(spec(), facts("generic", node("bare")))


def test_a_lab_gets_the_settings_but_no_way_to_the_real_cluster(tmp_path):
    locked = yaml.safe_load((PINS / "2026-08.yml").read_text())
    locked["digests"] = {"charts": {"kai-scheduler:v0.17.0": f"sha256:{'0' * 64}"}, "images": {}}
    (tmp_path / "locked.yml").write_text(yaml.safe_dump(locked))
    real = {
        "aliquot_pins": "locked.yml",
        "aliquot_cluster_uid": UID,
        "aliquot_registry": "mirror.example.com",
    }
    stack = DeclaredStack(
        "prod", HOST | real | {"aliquot_gpu_operator_values": {"dcgm": {"enabled": True}}}, tmp_path
    )
    lab_variables = {"aliquot_context": "lab", "aliquot_kubeconfig": "lab.conf", "aliquot_pins": "2026-11"}

    profile = read_cluster_profile(spec(), facts("generic", gpu_node("a")))
    found = profile.applied_to(stack, lab_variables, tmp_path / "pins.yml").spec

    assert (found.context, found.kubeconfig.name) == ("lab", "lab.conf")
    assert (found.cluster_uid, found.registry, found.digests) == (None, None, None)
    assert fingerprint(found) == fingerprint(stack.spec)


def test_a_queue_that_is_back_under_another_uid_was_lost():
    def queues(**uids):
        return {name: {"metadata": {"uid": uid}} for name, uid in uids.items()}

    before, now = queues(kept="1", back="2", gone="3"), queues(kept="1", back="4", new="5")

    assert list(round_trip.recreated_queues(before, now)) == ["back was deleted and created again"]


def test_what_a_round_trip_leaves_is_named():
    def queue(quota, **added):
        return {"spec": {"resources": {"gpu": {"quota": quota}}, **added}}

    before = round_trip.ClusterBaseline(
        {"node a": "driver 595", "the GPU pod x/old": ""},
        {"kept": queue(1), "reset": queue(2), "lost": queue(1)},
    )
    after = round_trip.ClusterBaseline(
        {"node a": "driver 595, cordoned", "CRD new": "schema 1", "the GPU pod x/new": ""},
        {"kept": queue(1, priority=100), "reset": queue(0)},
    )

    assert list(round_trip.not_undone(before, after)) == [
        "queue lost is gone",
        "queue reset has another resources.gpu.quota",
        "CRD new is left behind",
        "node a has driver 595, cordoned, and had driver 595",
        "the GPU pod x/old is gone",
    ]
