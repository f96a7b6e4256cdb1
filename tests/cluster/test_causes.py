"""Each way in which a chain breaks is named from its own evidence, and has advice of its own."""

import shlex
import subprocess
from collections import Counter
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import combinations

import pytest

from aliquot.cluster.causes import (
    ChainEvidence,
    ChainLink,
    KnownCause,
    NodeCause,
    Places,
    ProbeView,
    Symptom,
    first_broken_link,
    stored_cause,
)
from aliquot.cluster.webhooks import PodWebhook, WebhookRole
from tests.cluster.fraction_pods import HAMI, LIMIT, NV, BoundHalf
from tests.cluster.proofs.support import failure

PLACES = Places("gpu-1", ("kubectl", "--context=prod"), "nvidia", "enforcer", "kai", "python:3.13-slim")
SHARE_MIB, CARD_MIB = 20480, 40448
KEY = "nvidia.com/container.main"
SOUND_HOST = {
    "cdi_spec": "/run/cdi/a.json",
    "cdi_hook": "/run/cdi/a.json",
    "toolkit": "1.20.1",
    "accounting": "",
}


def daemon(name, tag):
    container = name.rpartition("-")[2]
    owner = {"kind": "DaemonSet", "name": name, "controller": True}
    return {
        "metadata": {"name": f"{name}-x", "namespace": "stack", "ownerReferences": [owner]},
        "spec": {"containers": [{"name": container, "image": f"example.com/{name}:{tag}"}]},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"name": container, "ready": True}],
        },
    }


class Scene:
    """A half that has escaped on a node where nothing is seen to be broken. A test breaks one link."""

    def __init__(self, mode):
        self.half, self.total_mib, self.neighbour_mib = BoundHalf(mode), CARD_MIB, None
        self.labels = self.half.node_labels | {"nvidia.com/gpu.deploy.client": "true"}
        self.conditions = [{"type": "gpu-fractioning.nvidia.com/Ready", "status": "True"}]
        self.daemons = {
            "fractiond": daemon("gpu-fractioning-fractiond", "v0.1.9"),
            "libsync": daemon("kai-resource-isolator-libsync", "v1.1.0"),
            "plugin": daemon("nvidia-device-plugin-daemonset", "v0.20.1"),
            "toolkit": daemon("nvidia-container-toolkit-daemonset", "v1.20.1"),
        }
        nv_variables = dict.fromkeys(("NVIDIA_GPU_MEMORY_REQUEST", "NVIDIA_GPU_MEMORY_LIMIT"), "20480")
        self.variables = nv_variables if mode is NV else {LIMIT: "20480m"}
        self.files = {
            "driver_parameters": {"text": 'ModifyDeviceFiles: 0\nRegistryDwords: "RmMemacctMode=1"\n'},
            "preload": {"text": "/usr/local/vgpu/libvgpu.so\n"},
        }
        self.library = {"loaded": True, "bytes": 900_000}
        self.webhook = {"clientConfig": {"caBundle": "abc"}}
        self.terms = {"symptom": Symptom.ESCAPE, "webhook_replicas": 1, "namespace": {"metadata": {}}}

    def but(self, **changes):
        for name, value in changes.items():
            (vars(self) if name in vars(self) else self.terms)[name] = value
        return self

    def annotated(self, suffix, value):
        self.half.annotations[f"{KEY}.{suffix}"] = value
        return self

    def labelled(self, name, value):
        self.labels[f"nvidia.com/{name}"] = value
        return self

    def without(self, name):
        del self.daemons[name]
        return self

    def running(self, name, **container):
        self.daemons[name]["spec"]["containers"][0] |= container
        return self

    def unready(self, name):
        status = self.daemons[name]["status"]
        status["conditions"], status["containerStatuses"][0]["ready"] = [], False
        return self

    def reading(self, **files):
        self.files |= files
        return self

    def unmutated(self):
        self.half.main["volumeMounts"] = []
        return self.but(library={"loaded": False})

    def cause(self):
        node = {
            "metadata": {"name": "gpu-1", "labels": self.labels},
            "status": {"conditions": self.conditions},
        }
        inside = {"variables": self.variables, "files": self.files, "library": self.library}
        probe = ProbeView(self.half.pod, self.half.judge(), self.total_mib, inside)
        neighbour = replace(probe.judgement, limit_mib=self.neighbour_mib)
        terms = {
            "probe": probe,
            "neighbours": [ProbeView(probe.pod, neighbour, self.neighbour_mib)] * bool(self.neighbour_mib),
            "webhook": self.webhook and PodWebhook(WebhookRole.ISOLATOR, "isolator", self.webhook),
        }
        evidence = ChainEvidence(
            self.half.mode, node, list(self.daemons.values()), tolerance_mib=100, **terms | self.terms
        )
        return first_broken_link(evidence, PLACES)


def nv(**changes):
    return Scene(NV).but(**changes)


def hami(**changes):
    return Scene(HAMI).but(**changes)


def no_gpu():
    return nv(variables={}, total_mib=None, symptom=Symptom.NO_GPU)


def not_loaded(**library):
    return hami(library={"loaded": False, **(library or {"bytes": 0})})


def disabling(hooks):
    return nv().running("plugin", env=[{"name": "CDI_DISABLE_HOOKS", "value": hooks}])


ACCOUNTING_OFF = {"text": 'RegistryDwords: "RmOther=1;RmMemacctMode=0"\n'}
BURSTING = {"NVIDIA_GPU_MEMORY_REQUEST": "20480", "NVIDIA_GPU_MEMORY_LIMIT": "30720"}
SHORTFALLS = (KnownCause.FREED_MEMORY_CHARGED, KnownCause.NO_RECLAIM)
SCENES = {
    "annotation-unusable": nv().annotated("gpu-memory.request", "4096"),
    "bare-uuid": nv().annotated("gpus.devices", "GPU-51b0a7ed"),
    "fractiond-gone": no_gpu().without("fractiond"),
    "fractiond-never-ran": nv(probe=None, conditions=[]).without("fractiond"),
    "fractiond-not-ready": no_gpu().unready("fractiond"),
    "annotation-prefix": no_gpu().running("fractiond", args=["--annotation-prefix=example.com/"]),
    "variables-missing": no_gpu(),
    "variables-wrong": nv(variables=BURSTING, total_mib=30720),
    "no-device": nv(total_mib=None, symptom=Symptom.NO_GPU),
    "old-device-plugin": nv().running("plugin", image="plugin:v0.20.0-ubi9"),
    "hook-disabled": disabling("update-ldcache, apply-cuda-memory-limits"),
    "hook-missing": nv(host=SOUND_HOST | {"cdi_hook": ""}),
    "old-toolkit": nv().running("toolkit", image="toolkit:v1.20.0"),
    "old-host-toolkit": nv(host=SOUND_HOST | {"toolkit": "1.17.8"}),
    "old-driver": nv().labelled("cuda.driver-version.full", "595.45.04"),
    "mig": nv().labelled("mig.config", "all-1g.5gb"),
    "accounting-off": nv().reading(driver_parameters=ACCOUNTING_OFF),
    "hook-toolkit-or-driver": nv(),
    "limit-not-applied": nv(host=SOUND_HOST),
    "webhook-down": hami(webhook_replicas=0).unmutated(),
    "webhook-without-ca": hami(webhook={"clientConfig": {}}).unmutated(),
    "webhook-not-called": hami(webhook={"objectSelector": {"matchLabels": {"a": "b"}}}).unmutated(),
    "webhook-silent": hami().unmutated(),
    "libsync-not-running": not_loaded(error="ENOENT").without("libsync"),
    "library-missing": not_loaded(error="ENOENT"),
    "library-not-loaded": not_loaded(),
    "preload-is-directory": not_loaded().reading(preload={"error": "EISDIR"}),
    "preload-wrong": not_loaded().reading(preload={"text": ""}),
    "memory-label-missing": hami(variables={}).labelled("gpu.memory", ""),
    "limit-missing": hami(variables={LIMIT: "0"}),
    "limit-wrong": hami(variables={LIMIT: "20480m", f"{LIMIT}_0": "40g"}),
    "limit-swapped": nv(total_mib=12000, neighbour_mib=12000, symptom=Symptom.OTHER),
    "limit-is-request": nv(variables=BURSTING, total_mib=SHARE_MIB, symptom=Symptom.OTHER).annotated(
        "gpu-memory.limit", "30Gi"
    ),
    "limit-larger": nv(total_mib=30000),
    "limit-smaller": hami(total_mib=10240, symptom=Symptom.OTHER),
    "limit-not-enforced": hami(total_mib=SHARE_MIB),
    "total-not-limit": nv(trial=KnownCause.TOTAL_NOT_LIMIT, symptom=Symptom.OTHER),
    **{
        each.id: nv(total_mib=SHARE_MIB, trial=each)
        for each in KnownCause
        if each.link is ChainLink.ACCOUNTING
    },
    **{each.id: nv(total_mib=SHARE_MIB, trial=each, symptom=Symptom.OTHER) for each in SHORTFALLS},
}


@pytest.mark.parametrize("known", KnownCause, ids=lambda each: each.id)
def test_each_cause_is_named_from_its_own_evidence(known):
    assert SCENES[known.id].cause().id == known.id


@pytest.mark.parametrize(
    ("hooks", "cause"),
    [("all", "hook-disabled"), ("", "hook-toolkit-or-driver"), ("update-ldcache", "hook-toolkit-or-driver")],
)
def test_only_a_setting_that_covers_the_memory_hook_is_blamed(hooks, cause):
    assert disabling(hooks).cause().id == cause


def test_no_two_causes_share_their_advice():
    """Two links that differ only in a name or a few words would pass a test of equality."""
    advice = {each: NodeCause(each, "", PLACES).fix for each in KnownCause}

    assert Counter(each.title for each in KnownCause).most_common(1)[0][1] == 1
    assert len(set(advice.values())) == len(advice)
    alike = [
        (one.id, other.id)
        for one, other in combinations(KnownCause, 2)
        if one.link is not other.link
        and SequenceMatcher(None, advice[one].split(), advice[other].split()).ratio() > 0.5
    ]
    assert alike == []


@pytest.mark.parametrize(
    ("scene", "first"),
    [
        (no_gpu().without("fractiond").annotated("gpus.devices", "GPU-1"), "bare-uuid"),
        (no_gpu().reading(driver_parameters=ACCOUNTING_OFF), "variables-missing"),
        (nv(host=SOUND_HOST | {"cdi_hook": "", "toolkit": "1.17.8", "accounting": "0"}), "hook-missing"),
        (
            nv(host=SOUND_HOST | {"toolkit": "1.17.8"}).reading(driver_parameters=ACCOUNTING_OFF),
            "old-host-toolkit",
        ),
        (hami(webhook_replicas=0, variables={}).without("libsync").unmutated(), "webhook-down"),
        (
            not_loaded(error="ENOENT").but(variables={}).reading(preload={"error": "EISDIR"}),
            "library-missing",
        ),
        (not_loaded().but(variables={}).reading(preload={"error": "EISDIR"}), "preload-is-directory"),
    ],
)
def test_of_several_broken_links_the_first_is_named(scene, first):
    assert scene.cause().id == first


@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        (nv().unready("fractiond"), "hook-toolkit-or-driver"),
        (nv(total_mib=SHARE_MIB).running("plugin", image="plugin:v0.19.0"), "limit-not-enforced"),
        (hami(total_mib=SHARE_MIB).without("libsync"), "limit-not-enforced"),
        (nv(neighbour_mib=SHARE_MIB, trial=KnownCause.LOST_ON_RESTART), "lost-on-restart"),
    ],
)
def test_a_link_that_is_seen_to_have_done_its_work_is_not_blamed(scene, cause):
    assert scene.cause().id == cause


@pytest.mark.parametrize(
    "scene",
    [
        nv(trial=KnownCause.VMM_UNCOUNTED),
        nv().running("toolkit", image="toolkit@sha256:" + "0" * 64).without("plugin"),
        nv().without("toolkit"),
        nv().reading(driver_parameters={"error": "ENOENT"}),
        nv(host=SOUND_HOST | {"cdi_spec": "unreadable", "cdi_hook": ""}),
        nv(host=SOUND_HOST | {"toolkit": ""}),
    ],
)
def test_what_cannot_be_seen_is_left_undecided_with_a_command_for_each_link(scene):
    cause = scene.cause()

    hook, toolkit = (shlex.split(each.line) for each in cause.commands)
    assert cause.known.link is ChainLink.UNDECIDED
    assert ("apply-cuda-memory-limits" in hook, toolkit[-1]) == (True, "--version")


@pytest.mark.parametrize(
    "scene",
    [
        nv(probe=None),
        hami(probe=None),
        nv(symptom=Symptom.OTHER, trial=KnownCause.NO_RECLAIM),
        nv(symptom=Symptom.OTHER, total_mib=SHARE_MIB, trial=KnownCause.VMM_UNCOUNTED),
    ],
)
def test_no_cause_is_made_up_for_a_symptom_that_fits_none(scene):
    assert scene.cause() is None


def test_a_webhook_that_may_not_be_read_is_not_said_to_be_missing():
    assert hami(webhook=None).unmutated().cause().id == "webhook-not-called"
    assert hami(webhook=None, namespace=None).unmutated().cause().id == "webhook-silent"


def test_every_command_gives_the_shell_a_clusters_names_as_they_are(tmp_path):
    odd = "--context=a b'{node}\"$(false);"
    places = replace(PLACES, kubectl=("kubectl", odd), library_folder="/opt/my vgpu")
    lines = {each.line for known in KnownCause for each in NodeCause(known, "", places).commands}
    kubectl = 'kubectl() { printf "%s\\n" "$1" >&2; echo pod/a; }'

    done = subprocess.run(
        ["bash", "-ec", "\n".join([kubectl, *lines])], capture_output=True, text=True, cwd=tmp_path
    )

    assert (done.returncode, set(done.stderr.splitlines())) == (0, {odd})


def test_the_record_gives_a_cause_that_this_version_knows():
    assert (
        stored_cause(replace(failure(1), cause="library-missing"), PLACES).known is KnownCause.LIBRARY_MISSING
    )
    assert stored_cause(replace(failure(1), cause="from-a-later-version"), PLACES) is None
    assert stored_cause(failure(1), PLACES) is None
