"""The queue binding as a real API server evaluates it, with real controllers and the lab's KAI."""

import json
import subprocess
from contextlib import contextmanager

import pytest
import yaml

from aliquot.cluster.queue_use import BindingRules, QueueNaming, use_by_manifest
from aliquot.deploy.plan.prerequisites import namespace
from aliquot.helm.manifests import parse_manifests
from aliquot.kube import ApiError, kinds
from aliquot.resources import CHARTS
from aliquot.suite.pods.manifests import RUN_LABEL
from aliquot.upstream.pod_keys import QUEUE_LABEL, SHARD_LABEL, SKIP_GROUPER_ANNOTATION
from aliquot.util import objects
from aliquot.util.merge import merge
from aliquot.util.trees import dig
from aliquot_lab import binaries
from tests.deploy.support import Site
from tests.lab.driver import eventually
from tests.naming import names
from tests.shared_labs import NV_FRACTIONS

pytestmark = pytest.mark.lab(NV_FRACTIONS)

CHART = CHARTS / "gpu-tenancy"
BINDING = yaml.safe_load((CHART / "values.yaml").read_text())["binding"] | {"exemptNamespaces": ["trusted"]}
QUEUES = [{"name": name, "gpu": {"quota": 1}} for name in ("vision", "speech")]
NAMESPACES = {
    "vision": {"queue.aliquot.dev/vision": "true", "queue.aliquot.dev/faces-a100": "true"},
    "speech": {"queue.aliquot.dev/speech": "true", "queue.aliquot.dev/vision": "false"},
    "nobody": {},
    "trusted": {},
}
OWN, FOREIGN = {QUEUE_LABEL: "vision"}, {QUEUE_LABEL: "speech"}
OWNER = {"ownerReferences": [{"apiVersion": "example.dev/v1", "kind": "Training", "name": "t", "uid": "1"}]}
REPLICATION_CONTROLLER = kinds.Kind("v1", "ReplicationController", "replicationcontrollers", True)
WORKLOADS = [
    kinds.DEPLOYMENT,
    kinds.JOB,
    kinds.CRON_JOB,
    kinds.STATEFUL_SET,
    kinds.DAEMON_SET,
    kinds.REPLICA_SET,
    REPLICATION_CONTROLLER,
]


def pod(labels=None, *, where="vision", name="trial", scheduler="kai-scheduler", **metadata):
    container = {"name": "main", "image": "example.com/trainer:1", "command": ["sleep", "infinity"]}
    spec = {"schedulerName": scheduler, "terminationGracePeriodSeconds": 0, "containers": [container]}
    metadata = {"name": name, "namespace": where, "labels": labels or {}, **metadata}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def workload(kind, outer=None, inner=None, *, name="trial", scheduler="kai-scheduler", **metadata):
    """Return a workload in vision with these labels on itself and on its pods. A CronJob has them on its Jobs."""
    selector = {"app": name}
    template = {"metadata": {"labels": selector | (inner or {})}, "spec": pod(scheduler=scheduler)["spec"]}
    own = {"labels": outer or {}, "annotations": metadata.pop("annotations", {})}
    if kind.group == "batch":
        spec = {"template": merge(template, {"spec": {"restartPolicy": "Never"}})}
    else:
        spec = {"template": template, "selector": {"matchLabels": selector} if kind.group else selector}
    if kind == kinds.CRON_JOB:
        spec, own = {"schedule": "0 0 1 1 *", "jobTemplate": {"metadata": own, "spec": spec}}, {}
    metadata = {"name": name, "namespace": "vision", **own, **metadata}
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec}


def pod_group(queue):
    metadata = {"name": "by-hand", "namespace": "vision"}
    spec = {"queue": queue, "minMember": 1}
    return {"apiVersion": kinds.POD_GROUP.api_version, "kind": "PodGroup", "metadata": metadata, "spec": spec}


def refusal(write, *arguments, **options):
    """Return the binding's refusal of a write, or None if the write is accepted."""
    try:
        write(*arguments, **options)
    except ApiError as error:
        if "queue-binding" not in error.message or error.status != 403:
            raise
        return error.message
    return None


def answer(site, manifest):
    return refusal(site.cluster.create, manifest, dry_run=True)


def apply(site, **binding):
    """Give the cluster the chart's objects. They are no release, so that the lab can be reset."""
    values = json.dumps({"queues": QUEUES, "binding": BINDING | binding})
    command = [binaries.helm(4), "template", "gpu-tenancy", CHART, "--values=-"]
    for item in parse_manifests(subprocess.check_output(command, input=values, text=True)):
        site.cluster.apply(item)


def deny(site):
    apply(site, action="deny")
    eventually(lambda: answer(site, pod(FOREIGN)) and not answer(site, pod(where="nobody")))


@contextmanager
def changed(site, **binding):
    apply(site, **binding)
    try:
        yield
    finally:
        deny(site)


def running(site, app):
    found = site.cluster.list(kinds.POD, "vision", labels=f"app={app}")
    return [each for each in found if dig(each, "status.phase") == "Running"]


def group_of(site, member):
    return site.cluster.get(kinds.POD_GROUP, objects.annotations(member)["pod-group-name"], "vision")


@pytest.fixture(scope="module")
def site(lab_pool):
    """Provide a lab under `deny`, in which the Deployment `old` ran in another team's queue before that."""
    with lab_pool.borrow(NV_FRACTIONS) as lab, (site := Site(lab)).cluster:
        for name, labels in NAMESPACES.items():
            site.cluster.create(namespace(name, labels))
        eventually(
            lambda: all(site.cluster.get(kinds.SERVICE_ACCOUNT, "default", name) for name in NAMESPACES)
        )
        apply(site, action="off")
        site.cluster.create(workload(kinds.DEPLOYMENT, inner=FOREIGN, name="old"))
        eventually(lambda: running(site, "old"))
        deny(site)
        yield site


# Each case has a manifest, and the queue for which it is refused.
CASES = {
    "its-own-queue": (pod(OWN), None),
    "another-teams": (pod(FOREIGN), "speech"),
    "one-that-does-not-exist": (pod({QUEUE_LABEL: "vison"}), "vison"),
    "an-empty-label": (pod({QUEUE_LABEL: ""}), ""),
    "the-suites-queue": (pod({QUEUE_LABEL: "aliquot-conformance"}), "aliquot-conformance"),
    "a-label-that-says-false": (pod(OWN, where="speech"), "vision"),
    "no-queue": (pod(), "default-queue"),
    "the-default-queue-by-name": (pod({QUEUE_LABEL: "default-queue"}), "default-queue"),
    "no-queue-and-no-team": (pod(where="nobody"), None),
    "a-teams-queue-and-no-team": (pod(OWN, where="nobody"), "vision"),
    "its-own-project": (pod({"project": "vision"}), None),
    "another-project": (pod({"project": "speech"}), "speech"),
    "a-project-that-the-queue-label-overrides": (pod(OWN | {"project": "speech"}), None),
    "a-project-and-its-node-pool": (pod({"project": "faces", SHARD_LABEL: "a100"}), None),
    "a-project-and-another-node-pool": (pod({"project": "vision", SHARD_LABEL: "t4"}), "vision-t4"),
    "an-owner-that-may-name-it": (pod(**OWNER), None),
    "an-owner-and-another-teams": (pod(FOREIGN, **OWNER), "speech"),
    "a-pod-group-made-by-hand": (pod(annotations={"pod-group-name": "by-hand"}), None),
    "another-scheduler": (pod(FOREIGN, scheduler="default-scheduler"), None),
    "an-exempt-namespace": (pod(FOREIGN, where="trusted"), None),
    "kais-reservations": (pod(FOREIGN, where="kai-resource-reservation"), None),
    "the-workloads-project-wins": (
        workload(kinds.JOB, {"project": "speech"}, {"project": "vision"}),
        "speech",
    ),
    "the-pods-queue-beats-that": (workload(kinds.JOB, {"project": "speech"}, OWN), None),
    "a-cronjobs-own-label-is-not-read": (workload(kinds.CRON_JOB, labels=OWN), "default-queue"),
    "the-grouper-is-skipped": (workload(kinds.JOB, annotations={SKIP_GROUPER_ANNOTATION: "true"}), None),
    **{
        f"{kind.kind}-{name}": case
        for kind in WORKLOADS
        for name, case in {
            "on-itself": (workload(kind, OWN), None),
            "on-its-pods": (workload(kind, inner=OWN), None),
            "foreign-on-itself": (workload(kind, FOREIGN, OWN), "speech"),
            "foreign-on-its-pods": (workload(kind, inner=FOREIGN), "speech"),
            "nowhere": (workload(kind), "default-queue"),
            "owned": (workload(kind, **OWNER), None),
            "not-for-kai": (workload(kind, FOREIGN, scheduler="default-scheduler"), None),
        }.items()
    },
}


@pytest.mark.parametrize("name", CASES)
def test_the_server_refuses_what_the_plan_says_that_it_will(site, name):
    manifest, queue = CASES[name]
    use = use_by_manifest(manifest, QueueNaming())

    said = answer(site, manifest)

    assert said is None if queue is None else f'queue "{queue}"' in said
    assert (BindingRules(BINDING, NAMESPACES).refused(use) if use else []) == [queue] * (queue is not None)


def test_a_refusal_names_the_label_and_the_queues_to_use(site):
    assert names(answer(site, pod(FOREIGN)), "speech", "namespace vision", QUEUE_LABEL, "faces-a100")
    assert "label project" in answer(site, pod({"project": "speech"}))
    assert "no queue is named" in answer(site, pod())
    assert "has no queue" in answer(site, pod(OWN, where="nobody"))


@pytest.mark.parametrize("kind", [kinds.DEPLOYMENT, kinds.JOB], ids=lambda kind: kind.kind)
def test_a_workload_that_names_its_queue_only_on_itself_runs_there_and_cannot_move(site, kind):
    site.cluster.create(workload(kind, OWN, name=kind.plural))

    (member,) = eventually(lambda: running(site, kind.plural))

    group = group_of(site, member)
    assert group["spec"]["queue"] == "vision"
    assert refusal(site.cluster.patch, kind, kind.plural, {"metadata": {"labels": FOREIGN}}, "vision")
    moved = {"spec": {"queue": "speech"}}
    assert refusal(site.cluster.patch, kinds.POD_GROUP, objects.name(group), moved, "vision")


def test_a_pod_group_is_judged_whatever_made_it(site):
    assert answer(site, pod_group("vision")) is None
    assert "speech" in answer(site, pod_group("speech"))


def test_a_pod_whose_owner_is_of_another_kind_gets_no_group_in_a_foreign_queue(site):
    metadata = {"name": "custom", "namespace": "vision", "labels": FOREIGN}
    owner = site.cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "custom", "uid": owner["metadata"]["uid"]}

    site.cluster.create(pod(name="owned", ownerReferences=[reference]))

    (event,) = eventually(
        lambda: site.cluster.list(kinds.EVENT, "vision", fields="involvedObject.name=owned")
    )
    assert names(event["message"], "speech", "namespace vision")
    assert "nodeName" not in site.cluster.get(kinds.POD, "owned", "vision")["spec"]
    site.cluster.delete(kinds.POD, "owned", "vision")


def test_a_workload_from_before_can_be_changed_and_deleted_but_gets_no_new_pod(site):
    cluster, (member,) = site.cluster, running(site, "old")
    note = {"metadata": {"labels": {"note": "kept"}}}
    for kind, item in ((kinds.POD, member), (kinds.POD_GROUP, group_of(site, member))):
        cluster.patch(kind, objects.name(item), note, "vision")

    cluster.patch(kinds.DEPLOYMENT, "old", {"spec": {"replicas": 2}}, "vision")

    def failure():
        return objects.condition(cluster.get(kinds.DEPLOYMENT, "old", "vision"), "ReplicaFailure").get(
            "message"
        )

    assert "speech" in eventually(failure)
    assert list(map(objects.name, running(site, "old"))) == [objects.name(member)]
    cluster.delete(kinds.DEPLOYMENT, "old", "vision")
    eventually(lambda: not cluster.list(kinds.POD, "vision", labels="app=old"))


def test_losing_an_owner_is_no_change_of_queue(site):
    owner = site.cluster.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "o", "namespace": "vision"}}
    )
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "o", "uid": owner["metadata"]["uid"]}
    site.cluster.create(workload(kinds.CRON_JOB, name="orphan", ownerReferences=[reference]))

    orphaned = {"metadata": {"ownerReferences": None}}
    assert refusal(site.cluster.patch, kinds.CRON_JOB, "orphan", orphaned, "vision") is None


def test_moving_a_workload_to_kai_is_judged(site):
    site.cluster.create(workload(kinds.CRON_JOB, FOREIGN, name="moving", scheduler="default-scheduler"))
    moved = workload(kinds.CRON_JOB, FOREIGN, name="moving")
    assert "speech" in refusal(site.cluster.patch, kinds.CRON_JOB, "moving", moved, "vision")


def test_the_suites_label_exempts_only_a_dry_run(site):
    labelled = pod(FOREIGN | {RUN_LABEL: "1"})
    assert answer(site, labelled) is None
    assert refusal(site.cluster.create, labelled)


def test_the_suite_proves_a_cap_under_deny(site):
    report = site.conform("--check=memory.past-share", "--check=admission.next-pod")
    assert {each["id"]: each["outcome"] for each in report["checks"]} == {
        "admission.next-pod": "passed",
        "memory.past-share": "passed",
    }


def test_the_policy_passes_type_checking(site):
    status = eventually(
        lambda: site.cluster.get(kinds.ADMISSION_POLICY, "gpu-tenancy-queue-binding").get("status")
    )
    assert dig(status, "typeChecking.expressionWarnings", []) == []


def test_warn_lets_each_in_and_says_why(site):
    with changed(site, action="warn"):
        eventually(lambda: not answer(site, pod(FOREIGN)))
        for manifest in (
            pod(FOREIGN),
            workload(kinds.DEPLOYMENT, FOREIGN),
            workload(kinds.JOB, inner=FOREIGN),
        ):
            (warning,) = site.cluster.try_create(manifest)[1]
            assert names(warning, "speech", "namespace vision")
        assert site.cluster.try_create(pod(OWN))[1] == []


def test_the_default_queue_can_be_closed_and_the_label_renamed(site):
    with changed(site, action="deny", defaultQueueIsOpen=False, queueLabel="runai/queue"):
        eventually(lambda: answer(site, pod(where="nobody")))
        assert answer(site, pod({"runai/queue": "vision"})) is None
        assert "default-queue" in answer(site, pod(OWN))
