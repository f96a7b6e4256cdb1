"""Install and conformance do not depend on the words of upstream's messages."""

import codecs

import pytest

from aliquot.kube import ApiError, kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab.lifecycle import NodeShape
from tests.deploy.support import running_site
from tests.suite.full_run import expected_outcomes, not_passed

pytestmark = pytest.mark.slow

MODES = ("HamiCore", "NvFractions")
NODES = [
    NodeShape("gpu-1", gpus=2),
    # The toolkit cannot reach this node's runtime, so no operand and no fractioning daemon runs on it.
    NodeShape("broken", gpus=1, runtime_socket="/run/elsewhere.sock"),
]
USUAL_MESSAGES = {
    "condition": "System is ready",
    "event": "Failed to create pod sandbox: no runtime for",
    "refusal": "resources must be specified",
    "log": "unable to signal containerd",
}


def messages_of(site):
    """Return one message of each way in which the stand-ins write them."""
    cluster = site.cluster
    pods = cluster.list(kinds.POD, "gpu-operator", fields="spec.nodeName=broken")
    toolkit = next(pod for pod in pods if "toolkit" in objects.name(pod))
    events = cluster.list(kinds.EVENT, "gpu-fractioning", fields="reason=FailedCreatePodSandBox")
    with pytest.raises(ApiError) as refusal:
        cluster.create(
            {"apiVersion": kinds.QUEUE.api_version, "kind": "Queue", "metadata": {"name": "a"}, "spec": {}}
        )
    return {
        "condition": objects.condition(cluster.get(kinds.KAI_CONFIG, "kai-config"), "Ready")["message"],
        "event": events[-1]["message"],
        "refusal": refusal.value.message.partition("denied the request: ")[2],
        "log": cluster.logs(objects.name(toolkit), "gpu-operator", tail=1),
    }


@pytest.mark.lasts(170)
def test_every_check_ends_the_same_when_every_message_is_reworded(tmp_path):
    """The full runs in tests/suite hold a lab with the usual messages to the same outcomes."""
    outcomes = {}
    with running_site(tmp_path / "lab", nodes=NODES, reword=True) as site:
        site.cluster.patch(kinds.NODE, "broken", {"spec": {"unschedulable": True}})
        for mode in MODES:
            site.declare(sharing_mode=mode)
            text = site.deploy().remarks
            assert "left out broken (cordoned)" in text
            assert dig(site.cluster.get(kinds.CLUSTER_POLICY, "cluster-policy"), "status.state") == "notReady"
            report = site.conform("--profile=full")
            assert (report["verdict"], report["scope"]["enforcement_proved"]) == ("conformant", True)
            outcomes[mode] = not_passed(report)
        config = site.cluster.get(kinds.FRACTIONING_CONFIG, "default")
        assert objects.condition(config, "Ready")["reason"] == "GPUOperatorNotReady"
        assert "reports a missing dependency" in text
        messages = messages_of(site)

    for way, start in USUAL_MESSAGES.items():
        assert messages[way].startswith(codecs.encode(start, "rot13")), way
    assert outcomes == {mode: expected_outcomes(mode) for mode in MODES}
