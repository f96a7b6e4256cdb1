"""No damaged input makes a reader crash. It gives a result, or an error that is meant for the user.

Each reader gets a sound sample, and then seeded mutations of it. A new reader is one more function here.
"""

import json
import traceback
from contextlib import suppress
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
import yaml

from aliquot.artifacts.logins import find_login
from aliquot.cli import main
from aliquot.cluster import record
from aliquot.cluster.gpu_requests import read_gpu_request, read_short_limit
from aliquot.cluster.memory_use.figures import parse_page
from aliquot.cluster.proofs import store
from aliquot.errors import AliquotError
from aliquot.fleet.checkpoint import read_checkpoints
from aliquot.inventory.variables import spec_of
from aliquot.kube.credentials import load_credentials
from aliquot.model.rehearsal_record import read_record
from aliquot.reports.history import History
from aliquot.resources import ROOT
from aliquot.suite.timeouts import Timeouts
from aliquot.upstream import pins
from aliquot.upstream.exporters import ISOLATOR_EXPORTER
from aliquot.util import durations, quantity, versions
from aliquot.util.yamlfiles import read_mappings
from aliquot.values.time_slicing import profile_text, replicas_in
from aliquot.why.target import Target
from tests.fit.support import template, workload
from tests.fuzz.mutations import mutated
from tests.user import BASE
from tests.why.scenarios import SCENARIOS

READERS = {}
MOMENT = "2026-01-01T00:00:00Z"
SAVED_CLUSTER = SCENARIOS["child_is_larger_than_its_parent"].world().as_kubectl()
STORED = ROOT / "tests/release/stored/0.1.0"
REQUIRED = {f"aliquot_{name}": value for name, value in BASE.items()}
VALUES = {
    "driver": {"version": "615.71.09", "enabled": True},
    "cdi": {"enabled": True},
    "toolkit": {"env": [{"name": "CONTAINERD_SOCKET", "value": "/run/a.sock"}]},
    "daemonsets": {"tolerations": [{"key": "a", "operator": "Exists"}], "labels": {"a": "b"}},
    "devicePlugin": {"config": {"name": "own", "default": "a", "data": {"a": profile_text(2)}}},
    "operator": {"imagePullSecrets": ["a"]},
}
VARIABLES = REQUIRED | {
    "aliquot_kubeconfig": "config",
    "aliquot_helm": "bin/helm",
    "aliquot_registry": "mirror.example.com/gpu",
    "aliquot_driver_version": "615.71.09",
    "aliquot_kai_scheduler_version": "v0.18.9",
    "aliquot_kai_scheduler_values": {"global": {"tolerations": []}, "admission": {"enabled": True}},
    "aliquot_kai_scheduler_values_files": ["empty.yml"],
    "aliquot_timeout": 600,
    "aliquot_proof_max_age": "7d",
    "aliquot_required_coverage": 95,
    "aliquot_waive": {"containerd-version": "known"},
    "aliquot_queues": [
        {"name": "a", "gpu": {"quota": 2, "limit": 4}, "memory": {"limit": "8Gi"}},
        {"name": "b", "parent": "a", "namespaces": ["b"], "gpu": {"quota": 1}, "cpu": {"quota": "500m"}},
    ],
    "aliquot_pools": [{"name": "p", "kind": "fractional", "selector": {"a": "b"}, "taints": [{"key": "t"}]}],
}
QUEUE = {
    "apiVersion": "scheduling.run.ai/v2",
    "kind": "Queue",
    "metadata": {"name": "a", "labels": {"a": "b"}},
    "spec": {
        "parentQueue": "default-parent-queue",
        "priority": 1,
        "resources": {
            name: {"quota": 500, "limit": 900, "overQuotaWeight": 1} for name in ("gpu", "cpu", "memory")
        },
    },
}
KUBECONFIG = {
    "contexts": [{"name": "prod", "context": {"cluster": "c", "user": "u"}}],
    "clusters": [
        {"name": "c", "cluster": {"server": "https://127.0.0.1:1", "insecure-skip-tls-verify": True}}
    ],
    "users": [{"name": "u", "user": {"token": "t"}}],
}


def reader(sample, *, is_yaml=False, name="input.yml", share=1):
    """Register a function of a file's path. A slow one gets only a share of the mutations."""

    def register(function):
        READERS[function.__name__] = function, sample, is_yaml, name, share
        return function

    return register


def command(*words):
    if (code := main(list(map(str, words)))) == 2:
        raise AliquotError(code)


def with_inventory(path, **variables):
    hosts = path.with_name("hosts.json")
    hosts.write_text(json.dumps({"gpu_clusters": {"hosts": {"prod": REQUIRED | variables}}}))
    return hosts


def text_of(path):
    return path.read_text(errors="replace")


@reader({"gpu_clusters": {"hosts": {"prod": VARIABLES}}}, is_yaml=True, share=0.5)
def inventory(path):
    command("values", "-i", path, "prod", "nightly")
    command("values", "-i", path, "prod", "tenancy")


@reader(
    "[gpu_clusters]\nprod aliquot_timeout=60\n[all:vars]\n"
    + "".join(f"{k}={v}\n" for k, v in REQUIRED.items()),
    name="hosts",
    share=0.2,
)
def ini_inventory(path):
    command("validate", "-i", path)


@reader(VARIABLES, is_yaml=True)
def variables_of_a_pod(path):
    for document in read_mappings(path):
        spec_of("prod", document, path.parent)


@reader(VALUES, is_yaml=True, share=0.5)
def values_file(path):
    hosts = with_inventory(path, aliquot_gpu_operator_values_files=[path.name])
    command("values", "-i", hosts, "prod", "gpu_operator")
    command("values", "-i", hosts, "prod", "gpu_fractioning")


@reader(QUEUE, is_yaml=True, share=0.5)
def queue_file(path):
    command("values", "-i", with_inventory(path, aliquot_queue_files=[path.name]), "prod", "tenancy")


@reader(yaml.safe_load((ROOT / "pins/2026-12.yml").read_text()), is_yaml=True, share=0.5)
def pin_set(path):
    command("pins", "compare", "2026-11", path)


@reader(yaml.safe_load((STORED / "locked.yml").read_text()), is_yaml=True)
def locked_pin_set(path):
    pins.load(path.name, path.parent)


@reader(KUBECONFIG, is_yaml=True)
def kubeconfig(path):
    load_credentials("prod", path)


@reader(workload("Job", template()), is_yaml=True, share=0.5)
def manifest(path):
    (saved := path.with_name("saved.json")).write_text(json.dumps(SAVED_CLUSTER))
    command("fit", path, "--from", saved)


@reader(SAVED_CLUSTER, is_yaml=True, share=0.5)
def saved_cluster(path):
    command("queues", "--from", path)
    command("why", "team/work", "--from", path)


@reader(
    {
        key: value
        for key, value in json.loads((STORED / "rehearsal.json").read_text()).items()
        if len(str(value)) < 500
    }
)
def rehearsal_record(path):
    read_record(path)


@reader(json.loads((STORED / "history.json").read_text()))
def history(path):
    History.read(path).as_text()


@reader(
    {
        "format_version": 1,
        "clusters": {"a": {"declared": "0", "since": MOMENT, "changed": True}},
    },
    name="rollout.json",
)
def checkpoints(path):
    read_checkpoints(path.parent)


@reader(
    {
        "auths": {
            "r.example.com": {"username": "a", "password": "b"},
            "https://s.example.com": {"auth": "YTpi"},
        }
    },
    name="config.json",
)
def registry_logins(path):
    find_login("r.example.com")
    find_login("s.example.com")


@reader({"format_version": 1, "name": "prod", "releases": {"kai_scheduler": "a/b"}})
def cluster_record(path):
    record.read_record(SimpleNamespace(get=lambda *_: {"data": {"record.json": text_of(path)}}))


@reader(
    {
        "name": "gpu-1",
        "proof": {"at": MOMENT, "fingerprint": {"boot": "1"}},
        "failures": {"a": {"id": "b", "since": MOMENT, "message": "c", "is_of_proof": True}},
        "last_good": {"a": MOMENT},
        "windows": [[None, MOMENT]],
        "seen_capped": ["a"],
        "seen_uncapped": {"a": {"b": [MOMENT, 1]}},
    }
)
def record_of_a_proof(path):
    store._decode("shard", "uid", text_of(path))


@reader(json.loads(profile_text(4)), is_yaml=True)
def slicing_profile(path):
    replicas_in(text_of(path))


@reader('# HELP\nhami_vgpu_memory_used_bytes{device_uuid="GPU-1",namespace="a",pod="b"} 1.5e+09 17\n')
def metrics_page(path):
    parse_page(text_of(path), ISOLATOR_EXPORTER)


@reader("0.5")
def annotations(path):
    for key in (
        "gpu-fraction",
        "gpu-memory",
        "gpu-fraction-num-devices",
        "gpu-fraction.limit",
        "gpu-memory.limit",
    ):
        written = {"gpu-fraction": "0.5", key: text_of(path)}
        pod = {"metadata": {"annotations": written}, "spec": {"containers": [{"name": "a"}]}}
        read_gpu_request(pod)
        read_short_limit(pod)


@reader("1.5Gi 1h30m v0.18.9-1 team/job/a start=60")
def words_of_a_command(path):
    for word in text_of(path).split(" "):
        versions.below(word, "v1.0.0")
        for parse in (quantity.parse, durations.parse):
            with suppress(ValueError):  # which is how these two refuse
                parse(word)
        for parse in (Target.parse, lambda each: Timeouts.overridden([each])):
            with suppress(AliquotError):
                parse(word)


@pytest.mark.parametrize("rounds", [60, pytest.param(1500, marks=pytest.mark.soak)])
@pytest.mark.parametrize("which", READERS)
def test_a_damaged_input_is_read_or_refused(which, rounds, tmp_path, monkeypatch):
    read, sample, is_yaml, name, share = READERS[which]
    for variable in ("DOCKER_CONFIG", "HELM_CONFIG_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.delenv("HELM_REGISTRY_CONFIG", raising=False)
    (tmp_path / "empty.yml").write_text("{}")
    path = tmp_path / name
    path.write_text(sample if isinstance(sample, str) else json.dumps(sample))
    read(path)

    crashes, random = {}, Random(f"{which} {rounds}")
    for number in range(int(rounds * share)):
        path.write_bytes(content := mutated(sample, random, is_yaml))
        try:
            read(path)
        except AliquotError:
            pass
        except Exception as error:
            ours = [each for each in traceback.extract_tb(error.__traceback__) if "/src/" in each.filename][
                -2:
            ]
            place = " > ".join(f"{Path(each.filename).name}:{each.lineno}" for each in ours)
            crashes.setdefault(f"{place}: {error!r:.100}", kept := tmp_path / f"crash-{number}")
            kept.write_bytes(content)
    assert not crashes, "\n".join(f"{crash} ({kept})" for crash, kept in crashes.items())
