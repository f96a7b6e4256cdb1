"""stack.enforcer-settings finds each live setting that lets a fraction start uncapped."""

from types import SimpleNamespace

import pytest

from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.suite.outcomes import CheckResult, conclude
from conformance.stack import test_enforcer_settings as settings
from tests.naming import names

K3S_SOCKET = "/run/k3s/containerd/containerd.sock"
USUAL_ARGUMENTS = ("--support-sm-sharing=true", "--retroactive-enforcement=true")
RULE = {"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}


def run(
    mode=Mode.NV_FRACTIONS,
    spec=None,
    arguments=USUAL_ARGUMENTS,
    kubelet="v1.34.3",
    blocks=True,
    should_block=False,
    kai_policy="Fail",
    preload="/usr/local/vgpu/libvgpu.so\n",
):
    def workload(name, **container):
        return {
            "metadata": {"name": name, "namespace": "n"},
            "spec": {"containers": [{"name": name, **container}]},
        }

    fractiond = workload("fractiond", args=list(arguments))
    fractiond["spec"]["nodeName"] = "gpu-7"
    isolator = workload(
        "isolator-webhook", env=[{"name": "CONTAINER_VGPU_MOUNT", "value": "/usr/local/vgpu"}]
    )
    webhook = {"name": "admission.kai.svc", "rules": [RULE], "failurePolicy": kai_policy}

    def listed(kind, *_, keep=None, **__):
        return (
            [keep(fractiond)] if kind is kinds.POD else [{"metadata": {"name": "kai"}, "webhooks": [webhook]}]
        )

    cluster = SimpleNamespace(
        spec=SimpleNamespace(
            mode=mode,
            platform="auto",
            block_nvidia_visible_devices=should_block,
            components={"gpu_fractioning": SimpleNamespace(values={})},
        ),
        installed=SimpleNamespace(
            kai=SimpleNamespace(scheduler_name="kai-scheduler"),
            kai_service=lambda name: workload(name, args=["--block-nvidia-visible-devices=true"] * blocks),
            fractioning_config={"spec": {"fractioningAgent": {}} if spec is None else spec},
            namespaces=lambda _: {"n"},
            main_deployments=lambda _: [isolator],
        ),
        api=SimpleNamespace(
            list=listed,
            get=lambda _, name, __: {"isolator-ldpreload": {"data": {"ld.so.preload": preload}}}[name],
        ),
        nodes={"gpu-7": {"metadata": {}, "status": {"nodeInfo": {"kubeletVersion": kubelet}}}},
        is_selected=lambda _: True,
    )
    result = CheckResult()
    conclude(result, lambda: settings.test_the_enforcer_is_set_to_cap(cluster, result))
    return result


def agent(**fields):
    return {"spec": {"fractioningAgent": fields}}


SOUND = {
    "defaults": {},
    "hami": {"mode": Mode.HAMI_CORE},
    "flags-with-values": {"arguments": ["--fail-open=false", "--annotation-prefix", "nvidia.com/container."]},
    "rke2": {"kubelet": "v1.34.3+rke2r1", "arguments": ["--cri-socket", K3S_SOCKET]}
    | agent(criSocketPath=K3S_SOCKET),
}
BROKEN = {
    "retroactive": (agent(retroactiveEnforcement=False), "retroactiveEnforcement"),
    "no-agent": ({"spec": {}}, "retroactiveEnforcement"),
    "fail-open": (agent(failOpen=True) | {"arguments": ["--fail-open"]}, "failOpen"),
    "prefix": (agent(annotationPrefix="example.com/"), "annotationPrefix"),
    "socket": ({"kubelet": "v1.34.3+k3s1"}, K3S_SOCKET),
    "daemon-retroactive": ({"arguments": ["--retroactive-enforcement=false"]}, "gpu-7"),
    "daemon-fail-open": ({"arguments": ["--fail-open", "--log-level", "debug"]}, "gpu-7"),
    "block": ({"blocks": False, "should_block": True}, "aliquot_block_nvidia_visible_devices"),
    "preload": ({"mode": Mode.HAMI_CORE, "preload": "/opt/libvgpu.so"}, "n/isolator-ldpreload"),
}


@pytest.mark.parametrize("case", SOUND)
def test_sound_settings_pass_without_a_warning(case):
    result = run(**SOUND[case])
    assert (result.outcome, result.evidence["warnings"]) == ("passed", [])


@pytest.mark.parametrize("case", BROKEN)
def test_a_setting_that_lifts_a_cap_is_named_once(case):
    changes, named = BROKEN[case]
    result = run(**changes)
    (fault,) = result.evidence["faults"]
    assert result.outcome == "failed"
    assert names(fault, named), fault


def test_kais_webhooks_must_fail_closed():
    assert run(kai_policy="Ignore").outcome == "failed"


@pytest.mark.parametrize(
    ("changes", "named"),
    [({"blocks": False}, "blockNvidiaVisibleDevices"), (agent(criSocketPath="/run/a.sock"), "/run/a.sock")],
    ids=["block-off", "other-socket"],
)
def test_a_risk_that_may_be_meant_is_a_warning(changes, named):
    result = run(**changes)
    assert result.outcome == "passed"
    assert names(*result.evidence["warnings"], named)
