"""Install and conformance do not depend on the words of upstream's messages."""

import codecs

import pytest

from aliquot.kube import ApiError, kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab.lifecycle import NodeShape
from tests.deploy.support import running_site

pytestmark = pytest.mark.slow

MODES = ("HamiCore", "NvFractions")
NODES = [
    NodeShape("gpu-1", gpus=2),
    # The toolkit cannot reach this node's runtime, so no operand and no fractioning daemon runs on it.
    NodeShape("broken", gpus=1, runtime_socket="/run/elsewhere.sock"),
]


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


def install_and_conform(folder, *, reword):
    """Return each mode's outcomes by check, and some of the lab's messages."""
    outcomes = {}
    with running_site(folder, nodes=NODES, reword=reword) as site:
        site.cluster.patch(kinds.NODE, "broken", {"spec": {"unschedulable": True}})
        for mode in MODES:
            site.declare(sharing_mode=mode)
            text = site.deploy().remarks
            assert "left out broken (cordoned)" in text
            assert dig(site.cluster.get(kinds.CLUSTER_POLICY, "cluster-policy"), "status.state") == "notReady"
            report = site.conform("--profile=full")
            assert (report["verdict"], report["scope"]["enforcement_proved"]) == ("conformant", True)
            outcomes[mode] = {check["id"]: check["outcome"] for check in report["checks"]}
        config = site.cluster.get(kinds.FRACTIONING_CONFIG, "default")
        assert objects.condition(config, "Ready")["reason"] == "GPUOperatorNotReady"
        assert "reports a missing dependency" in text
        return outcomes, messages_of(site)


@pytest.mark.lasts(170)
def test_every_check_ends_the_same_when_every_message_is_reworded(tmp_path):
    reworded_outcomes, reworded = install_and_conform(tmp_path / "reworded", reword=True)
    outcomes, messages = install_and_conform(tmp_path / "plain", reword=False)

    assert reworded_outcomes == outcomes
    assert all(messages.values())
    assert reworded == {way: codecs.encode(text, "rot13") for way, text in messages.items()}
