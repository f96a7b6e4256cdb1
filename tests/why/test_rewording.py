"""When upstream rewords its messages, `aliquot why` says less, and nothing wrong."""

import pytest

from aliquot.errors import InputError
from aliquot.kube import kinds
from aliquot.why.output import as_text
from aliquot_lab.kube.wording import Wording
from tests.why.scenarios import SCENARIOS
from tests.why.test_causes import causes
from tests.why.world import NO_GPUS, POOL, SHARED, World

WITH_A_TARGET = {name: scenario for name, scenario in SCENARIOS.items() if name != "kai_deleted_the_pod"}
REWORDED = Wording(is_reworded=True)
# Each of these says only at which step the pod is stuck, and quotes the message.
BROADER = {
    "autoscaler-idle",
    "start-stuck",
    "bind-failed",
    "container-failing",
    "no-node-fits",
    "pod-refused",
    "reservation-not-ready",
}


def reworded(world):
    world.items = {key: REWORDED.of_object(item) for key, item in world.items.items()}
    world.log_texts = {pod: REWORDED.of_text(text) for pod, text in world.log_texts.items()}
    return world


def held_for(world, reason, **options):
    """Add a Pending pod whose PodGroup gives this reason, in words that say nothing."""
    world.pending(message="other words", **options)
    condition = {"reasons": [{"reason": reason, "message": "other words"}]}
    world.items[kinds.POD_GROUP, "team", "pg-work"]["status"] = {"schedulingConditions": [condition]}


@pytest.mark.parametrize("scenario", WITH_A_TARGET.values(), ids=WITH_A_TARGET)
def test_a_rewording_never_leads_to_a_wrong_cause(scenario):
    before = scenario.world().why()
    after = reworded(scenario.world()).why()

    text = as_text(after, "")
    assert set(causes(after)) <= {*causes(before), *BROADER}, text
    assert after.verdict in (before.verdict, "unknown"), text
    assert "None" not in text.split()


@pytest.mark.parametrize(
    ("reason", "cause"), [("OverLimit", "queue-limit"), ("PodSchedulingErrors", "no-node-fits")]
)
def test_the_podgroups_reason_tells_a_full_queue_from_one_whose_status_lags(reason, cause):
    world = World()
    world.queue("vision", "science", limit=2, used="1750m")
    held_for(world, reason)
    assert causes(world.why()) == [cause]


def test_a_missing_queue_is_known_by_its_reason_where_queues_cannot_be_read():
    world = World()
    held_for(world, "QueueDoesNotExist", queue="nope")
    world.forbidden = {kinds.QUEUE}
    assert causes(world.why()) == ["queue-missing"]


def test_a_refusal_by_kai_is_put_down_to_the_mode_where_sharing_is_off():
    world = World()
    world.config(admission={"gpuSharing": False})
    world.workload(refusal='admission webhook "admission.kai-scheduler.svc" denied the request: other words')
    assert causes(world.why()) == ["sharing-disabled"]


def test_an_eviction_in_unknown_words_is_not_put_down_to_the_pod():
    with pytest.raises(InputError, match="there is no pod"):
        reworded(SCENARIOS["kai_deleted_the_pod"].world()).why()


def test_a_node_groups_maximum_is_named_beside_a_karpenter_for_other_nodes_unless_it_is_reworded():
    world = World()
    world.node("full", labels={POOL: "gpu-shared"})
    world.fill("full")
    world.node_pool("cpu")
    pod = world.pending({}, gpus=1, message=NO_GPUS, **SHARED)
    world.event(pod, "NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached")

    assert causes(world.why()) == ["node-pool-limit"]
    assert causes(reworded(world).why()) == ["gpus-full"]
