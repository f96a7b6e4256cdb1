"""The in-memory cluster answers as a real API server does: each scenario runs on both, and the answers must match."""

import re
from itertools import islice
from pathlib import Path

import pytest

from aliquot.deploy.lock import NAME, Lock
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.kube.kinds import Kind
from aliquot.util import objects
from aliquot_lab.shapes import NodeShape
from tests.deploy.support import crd, kubeconfig_of, node, running_site, workload
from tests.lab.driver import eventually
from tests.memory_cluster.store import BUILT_IN

MAPS = kinds.CONFIG_MAP
WIDGET = Kind("example.dev/v1", "Widget", "widgets", False)
_VARIES = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp")
_NOT_MODELLED = ("managedFields", "deletionGracePeriodSeconds")


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab"), nodes=[NodeShape("cpu-1")]) as site:
        yield site


def comparable(answer):
    """Return an answer with True in place of each value that the server makes up."""
    if isinstance(answer, list | tuple):
        return [comparable(each) for each in answer]
    if not isinstance(answer, dict):
        return answer
    return {
        key: True if key in _VARIES else comparable(value)
        for key, value in answer.items()
        if key not in _NOT_MODELLED
    }


def refusal(call, *arguments, **options):
    """Return the status and the message with which a call is refused."""
    with pytest.raises(ApiError) as raised:
        call(*arguments, **options)
    return raised.value.status, raised.value.message


def config_map(space, name="a", *, data=None, **metadata):
    head = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": space, **metadata},
    }
    return head | ({"data": data} if data else {})


def pod(space, name="p", **spec):
    head = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": space}}
    return head | {"spec": {"schedulerName": "nobody", "containers": [{"name": "c", "image": "x"}], **spec}}


def names(items):
    return [objects.name(item) for item in items if objects.name(item) != "kube-root-ca.crt"]


def discovery(cluster, _space):
    yield re.fullmatch(r"v1\.\d+\.\d+", cluster.read("/version")["gitVersion"]) is not None
    yield {"apps", "policy", "coordination.k8s.io"} <= {
        group["name"] for group in cluster.read("/apis")["groups"]
    }
    for kind in sorted(BUILT_IN):
        served = cluster.read(kinds.api_root(kind.api_version))["resources"]
        yield [(each["kind"], each["namespaced"]) for each in served if each["name"] == kind.plural]
    yield refusal(cluster.read, kinds.QUEUE.path())
    yield cluster.get(kinds.QUEUE, "a"), cluster.list(kinds.QUEUE)


def creating(cluster, space):
    yield (
        cluster.create(config_map(space, data={"k": "v"}, labels={}), dry_run=True),
        cluster.get(MAPS, "a", space),
    )
    yield cluster.create(config_map(space, data={"k": "v"})), cluster.get(MAPS, "a", space)
    yield refusal(cluster.create, config_map(space))
    yield refusal(cluster.create, config_map("nowhere"))
    yield refusal(cluster.read, MAPS.path(space, "absent"))
    yield len(objects.name(cluster.create(config_map(space, None, generateName="a-"))))
    yield objects.labels(cluster.get(kinds.NAMESPACE, space))
    created = cluster.create(pod(space) | {"status": {"phase": "Running"}})
    yield created["status"]["phase"], created["metadata"]["generation"]
    yield refusal(cluster.create, pod(space, "q", runtimeClassName="absent"))
    yield cluster.create(node(space, allocatable={"pods": "1"}), dry_run=True)["status"]["allocatable"]


def listing(cluster, space):
    for name, labels in {
        "d": {},
        "b": {"x": "1"},
        "a": {"x": "1", "y": "2"},
        "c": {"x": "3"},
        "e": {},
    }.items():
        cluster.create(config_map(space, name, data={"k": name}, labels=labels))
    yield names(cluster.list(MAPS, space))
    for selector in ("x", "!x", "x=1", "x==1,y=2", "x!=1", "x in (1, 3),!y", "x notin (1)"):
        yield names(cluster.list(MAPS, space, labels=selector))
    yield cluster.list(MAPS, fields=f"metadata.name=b,metadata.namespace={space}")
    yield cluster.list(MAPS, space, labels="y", metadata_only=True)
    yield refusal(cluster.list, MAPS, space, fields="data.k=a")[0]
    page = cluster.read(MAPS.path(space), limit=2)
    yield (
        names(page["items"]),
        names(cluster.read(MAPS.path(space), limit=2, **{"continue": page["metadata"]["continue"]})["items"]),
    )
    cluster.create(pod(space))
    for selector in ("status.phase!=Succeeded,status.phase!=Failed", "spec.nodeName=", "spec.nodeName=n"):
        yield names(cluster.list(kinds.POD, space, fields=selector))


def updating(cluster, space):
    first = cluster.create(config_map(space, data={"k": "v", "gone": "soon"}, labels={"x": "1"}))
    version = first["metadata"]["resourceVersion"]
    yield cluster.patch(MAPS, "a", {"data": {"k": "v"}}, space)["metadata"]["resourceVersion"] == version
    yield cluster.patch(MAPS, "a", {"data": {"k": "dry"}}, space, dry_run=True), cluster.get(MAPS, "a", space)
    yield cluster.patch(MAPS, "a", {"data": {"gone": None}, "metadata": {"labels": {"x": None}}}, space)
    yield refusal(cluster.replace, first)
    yield refusal(
        cluster.patch, MAPS, "a", {"metadata": {"resourceVersion": version}, "data": {"k": "w"}}, space
    )
    yield refusal(cluster.patch, MAPS, "absent", {}, space)
    yield cluster.replace(cluster.get(MAPS, "a", space) | {"data": {"only": "this"}})


def applying(cluster, space):
    yield cluster.apply(config_map(space, data={"k": "v", "withdrawn": "soon"}))
    cluster.patch(MAPS, "a", {"data": {"theirs": "stays", "k": "edited"}}, space)
    yield cluster.apply(config_map(space, data={"k": "v"}))


def patching_lists(cluster, space):
    def patch(containers, **options):
        changes = {"spec": {"template": {"spec": {"containers": containers}}}}
        patched = cluster.patch(kinds.DEPLOYMENT, "w", changes, space, **options)
        found = [(each["name"], each["image"], each.get("env")) for each in objects.containers(patched)]
        return found, patched["metadata"]["generation"]

    cluster.create(workload("Deployment", space, "w"))
    yield patch([{"name": "main", "env": [{"name": "A", "value": "1"}]}], strategic=True)
    yield patch([{"name": "main", "env": [{"name": "B", "value": "2"}]}], strategic=True)
    yield patch([{"name": "side", "image": "y"}], strategic=True)
    yield patch([{"name": "side", "$patch": "delete"}], strategic=True)
    yield patch([{"name": "other", "image": "z"}])
    yield cluster.patch(kinds.DEPLOYMENT, "w", {"metadata": {"labels": {"a": "b"}}}, space)["metadata"][
        "generation"
    ]


def deleting(cluster, space):
    owner = cluster.create(config_map(space))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": owner["metadata"]["uid"]}
    cluster.create(config_map(space, "owned", ownerReferences=[reference]))
    yield cluster.delete(MAPS, "a", space, uid="another"), names(cluster.list(MAPS, space))
    yield cluster.delete(MAPS, "a", space, uid=owner["metadata"]["uid"]), cluster.delete(MAPS, "a", space)
    yield eventually(lambda: not names(cluster.list(MAPS, space)))
    cluster.create(config_map(space, finalizers=["example.dev/wait"]))
    yield cluster.delete(MAPS, "a", space), cluster.get(MAPS, "a", space)
    cluster.patch(MAPS, "a", {"metadata": {"finalizers": None}}, space)
    yield cluster.get(MAPS, "a", space)
    cluster.evict(cluster.create(pod(space)))
    yield cluster.list(kinds.POD, space)


def watching(cluster, space):
    cluster.create(config_map(space, labels={"x": "1"}))
    _, since = cluster.snapshot(MAPS, space)
    cluster.patch(MAPS, "a", {"data": {"k": "v"}}, space)
    cluster.create(config_map(space, "unselected"))
    cluster.create(config_map(space, "b", labels={"x": "1"}))
    cluster.delete(MAPS, "a", space)
    yield list(islice(cluster.watch(MAPS, space, seconds=30, since=since, labels="x"), 3))
    yield next(cluster.watch(MAPS, space, seconds=30, labels="x"))


def custom_resources(cluster, _space):
    fields = {"size": {"type": "integer"}, "colour": {"type": "string", "default": "red"}}
    status = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {
        "type": "object",
        "properties": {"spec": {"type": "object", "properties": fields}, "status": status},
    }
    definition = crd(WIDGET.group, WIDGET.kind, WIDGET.plural, schema=schema)
    definition["spec"]["versions"][0]["subresources"] = {"status": {}}
    widget = {"apiVersion": WIDGET.api_version, "kind": WIDGET.kind, "metadata": {"name": "w"}}
    cluster.create(definition)
    eventually(lambda: WIDGET.group in str(cluster.read("/apis")) and cluster.snapshot(WIDGET)[1])
    yield cluster.kind_of(widget)
    yield cluster.create(widget | {"spec": {"size": 1, "unknown": 2}, "status": {"ignored": True}})
    yield cluster.patch(WIDGET, "w", {"spec": {"size": 2}, "status": {"ignored": True}})
    yield refusal(cluster.patch, WIDGET, "w", {}, strategic=True)[0]
    yield refusal(cluster.read, WIDGET.path(name="absent"))
    cluster.delete(kinds.CRD, objects.name(definition))
    yield eventually(lambda: WIDGET.group not in str(cluster.read("/apis"))), cluster.list(WIDGET)


SCENARIOS = [
    discovery,
    creating,
    listing,
    updating,
    applying,
    patching_lists,
    deleting,
    watching,
    custom_resources,
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_both_give_the_same_answers(real, memory, scenario):
    def answers(cluster):
        space = scenario.__name__.replace("_", "-")
        cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": space}})
        if cluster is real.cluster:
            eventually(lambda: cluster.get(kinds.SERVICE_ACCOUNT, "default", space))
        return [comparable(answer) for answer in scenario(cluster, space)]

    assert answers(memory.cluster) == answers(real.cluster)


def test_both_refuse_a_reader_alike(real, memory):
    def answers(cluster):
        refused = [
            refusal(cluster.list, kinds.NODE),
            refusal(cluster.get, kinds.DEPLOYMENT, "a", "default"),
            refusal(cluster.create, config_map("default"), dry_run=True),
            refusal(cluster.delete, MAPS, "a", "default"),
        ]
        reviews = [("*", "*", "*"), ("list", "", "configmaps"), ("list", "", "pods/log", "default")]
        return (
            [(status, re.sub(r'User "[^"]+"', "User", message)) for status, message in refused],
            [cluster.may(*review) for review in reviews],
            cluster.get(MAPS, "absent", "default"),
        )

    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list"]}
    memory.grant_only(rule["verbs"], rule["resources"])
    with Cluster("lab", Path(kubeconfig_of(real, "reader", [rule]))) as reader:
        eventually(lambda: reader.may("list", "", "configmaps"))
        assert answers(memory.cluster) == answers(reader)
    assert memory.writes == [("delete", "configmaps", "default", "a", False)], "a refused write is logged too"


def test_the_real_server_dates_each_renewal_of_a_lease_by_its_own_clock(real):
    """The in-memory server has no managedFields, so tests/deploy/test_lock_clock.py rests on this."""
    api, holder = real.cluster, Lock(real.cluster, "elsewhere/1", "default")
    rival = Lock(api, "here/1", "default").rival

    def renew(moment, seconds):
        api.patch(
            kinds.LEASE, NAME, {"spec": {"renewTime": moment, "leaseDurationSeconds": seconds}}, "default"
        )

    holder.acquire()
    renew("2999-01-01T00:00:00.000000Z", 4)
    eventually(lambda: not rival())
    renew("2000-01-01T00:00:00.000000Z", 4)
    assert rival()
