"""In these scenarios KAI's node pools or topologies keep the pod from its queue or its nodes."""

from aliquot.kube import kinds
from tests.why.scenario import scenario
from tests.why.world import NO_GPUS

KEY, RACK = "kai.scheduler/node-pool", "example.dev/rack"
EAST = {KEY: "east"}


def shards(w, *pools):
    w.add(kinds.SCHEDULING_SHARD, "default")
    for pool in pools:
        w.add(kinds.SCHEDULING_SHARD, pool, spec={"partitionLabelValue": pool})
        w.service(f"kai-scheduler-{pool}")


def move_east(w, kind, *names):
    for name in names:
        w.add(kind, name, metadata={"labels": EAST})


@scenario("shard-missing", message=("eats", "east?"), next_step=KEY)
def node_pool_is_misspelt(w):
    shards(w, "east")
    w.grouped(labels={KEY: "eats"})


@scenario("queue-in-other-shard", message=("vision", "east", KEY), next_step=f"{KEY}=east")
def queue_is_in_a_node_pool_and_the_pod_is_not(w):
    shards(w, "east")
    move_east(w, kinds.QUEUE, "vision", "science")
    w.pending(message="QueueDoesNotExist: Queue 'vision' does not exist.")


@scenario("queue-in-other-shard", message="science")
def parent_queue_was_left_out_of_the_node_pool(w):
    shards(w, "east")
    move_east(w, kinds.QUEUE, "vision")
    move_east(w, kinds.NODE, "gpu-1")
    w.pending(labels=EAST)


@scenario("queue-in-other-shard", next_step="example.dev/shard=east")
def site_has_its_own_node_pool_label(w):
    w.config(**{"global": {"nodePoolLabelKey": "example.dev/shard"}})
    w.add(kinds.QUEUE, "vision", metadata={"labels": {"example.dev/shard": "east"}})
    w.pending()


@scenario("nodes-in-other-shard", details=("gpu-1", "east"), next_step=KEY)
def gpu_nodes_are_all_in_a_node_pool(w):
    shards(w, "east")
    move_east(w, kinds.NODE, "gpu-1")
    w.pending(message=NO_GPUS)


@scenario("scheduler-down", message="kai-scheduler-east")
def only_the_pods_own_shard_is_down(w):
    shards(w, "east")
    w.service("kai-scheduler-east", available=0)
    move_east(w, kinds.QUEUE, "vision", "science")
    move_east(w, kinds.NODE, "gpu-1")
    w.grouped(labels=EAST)


def in_one_rack(w, topology="racks", level=RACK, message="Unable to schedule pod", **group):
    w.add(kinds.TOPOLOGY, "racks", spec={"levels": [{"nodeLabel": RACK, "alias": "rack"}]})
    constraint = {"topology": topology, "requiredTopologyLevel": level}
    w.pending({}, gpus=1, message=message, group={"topologyConstraint": constraint} | group)


@scenario("topology-missing", message=("raks", "racks?"))
def topology_is_misspelt(w):
    in_one_rack(w, "raks", message="Requested topology raks does not exist")


@scenario("topology-missing", message="row", next_step=RACK)
def topology_lacks_the_level(w):
    in_one_rack(w, level="row")


@scenario("topology-unmet", message=("racks", "gpu-1", RACK))
def nodes_lack_the_topologys_label(w):
    in_one_rack(w)


@scenario("topology-unmet", message=("rack", "racks"), details=("b", "1 node"))
def no_rack_holds_the_gang(w):
    w.node("gpu-1", labels={RACK: "a"})
    w.node("gpu-2", labels={RACK: "b"})
    words = "topology racks, requirement rack couldn't be satisfied for job <team/pg-work>"
    in_one_rack(w, level="rack", message=words, minMember=3)
