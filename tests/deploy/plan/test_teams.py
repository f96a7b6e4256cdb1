"""The queue binding's plan, the retirement of a team, and quotas beyond the cluster's GPUs."""

from contextlib import nullcontext

import pytest

from aliquot.deploy.apply.retirement import retire
from aliquot.deploy.preflight.engine import PreflightError
from aliquot.errors import InputError, RefusedError
from aliquot.kube import kinds
from aliquot.model.finding import Level
from aliquot.upstream.object_names import POD_SECURITY_LABEL
from aliquot.upstream.pod_keys import QUEUE_LABEL
from aliquot.util import objects
from aliquot_lab.shapes import NodeShape
from tests.deploy.support import MemorySite, workload
from tests.naming import names

NODES = [NodeShape("cpu-1"), NodeShape("gpu-1", gpus=4), NodeShape("gpu-2", gpus=2, labels={"pool": "dev"})]
SCIENCE = {"name": "science", "gpu": {"quota": 4}}
VISION = {"name": "vision", "parent": "science", "namespaces": ["vision", "lab"], "gpu": {"quota": 2}}
SPEECH = {"name": "speech", "namespaces": ["speech", "lab"], "gpu": {"quota": 2}}
PRIVILEGED = {"privileged_namespaces": ["lab", "speech", "vision"]}
TEAMS = {"sharing_mode": "HamiCore", "queues": [SCIENCE, VISION, SPEECH], "allow": PRIVILEGED}
WITHOUT_VISION = {"queues": [SPEECH], "retired_queues": ["science", "vision"]}
POLICY = "gpu-tenancy-queue-binding"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with MemorySite(tmp_path_factory.mktemp("teams"), NODES) as site:
        metadata = {"name": "vision", "labels": {POD_SECURITY_LABEL: "baseline"}}
        site.add({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return site.install(**TEAMS).store.snapshot()


@pytest.fixture
def site(new_site, installed):
    site = new_site(NODES)
    site.store.restore(installed)
    declare(site)
    return site


def declare(site, allow=None, **variables):
    site.declare(**TEAMS | variables | {"allow": PRIVILEGED | (allow or {})})


def deploy(site, allow=None, **variables):
    declare(site, allow, **variables)
    return site.deploy(roles=["tenancy"])


def add_replica(site, name, namespace, queue, *, is_labelled=True):
    """Add a running pod that a controller would replace, with its PodGroup."""
    site.add_tenant(name, fraction="0.5", queue=queue, namespace=namespace)
    owner = {
        "apiVersion": "example.dev/v1",
        "kind": "Training",
        "name": name,
        "uid": name,
        "controller": True,
    }
    metadata = {"ownerReferences": [owner], "annotations": {"pod-group-name": name}}
    metadata["labels"] = {} if is_labelled else {QUEUE_LABEL: None}
    site.edit(kinds.POD, name, {"metadata": metadata}, namespace)
    group = {"metadata": {"name": name, "namespace": namespace}, "spec": {"queue": queue}}
    site.add({"apiVersion": kinds.POD_GROUP.api_version, "kind": "PodGroup", **group})


def add_scaled_to_zero(site, namespace, queue):
    deployment = workload("Deployment", namespace, "asleep", labels={QUEUE_LABEL: queue})
    deployment["spec"]["template"]["spec"]["schedulerName"] = "kai-scheduler"
    site.add(deployment)


def add_between_pods(site, kind, namespace, queue):
    manifest = workload(kind, namespace, "web", labels={QUEUE_LABEL: queue})
    manifest["spec"].pop("replicas", None)
    manifest["spec"]["template"]["spec"]["schedulerName"] = "kai-scheduler"
    site.add(manifest | {"apiVersion": "batch/v1" if kind == "Job" else "apps/v1"})


def queue_labels(site, namespace):
    labels = objects.labels(site.cluster.get(kinds.NAMESPACE, namespace))
    return sorted(key.partition("/")[2] for key in labels if key.startswith("queue.aliquot.dev/"))


def actions(site):
    binding = site.cluster.get(kinds.ADMISSION_POLICY_BINDING, POLICY)
    return binding and binding["spec"]["validationActions"]


def ids(site, **options):
    return [each.id for each in site.findings(**options)]


@pytest.mark.parametrize("off", [False, "off"])
def test_off_changes_nothing_and_lists_no_pod(site, off):
    declare(site, queue_binding=off)
    assert not site.has_work()
    assert not [call for call in site.calls if call.resource.startswith("podgroups")]


@pytest.mark.parametrize(
    "variables",
    [
        {"queue_binding": True},
        {"queue_binding": None},
        {"queue_binding": "refuse"},
        {"queue_binding_exempt": "vision"},
        {"retired_queues": ["vision"]},
        {"retired_queues": ["default-queue"]},
    ],
)
def test_bad_input_is_refused_by_the_variables_name(site, variables):
    declare(site, **variables)
    with pytest.raises(InputError, match=f"aliquot_{next(iter(variables))}"):
        site.spec()


def test_warn_lists_what_deny_would_refuse_and_needs_no_consent(site):
    add_replica(site, "at-home", "vision", "vision")
    add_replica(site, "by-its-owner", "vision", "speech", is_labelled=False)
    add_scaled_to_zero(site, "speech", "vision")
    site.add_tenant("unlabelled", namespace="speech")
    site.add_tenant("of-no-team")
    site.add_tenant("trusted", queue="vision", namespace="tools")
    site.add_tenant("probe", queue="aliquot-conformance", namespace="aliquot-conformance")
    declare(site, queue_binding="warn", queue_binding_exempt=["tools"])

    finding = site.finding("foreign-queues")

    assert finding.objects == ("Deployment speech/asleep", "speech/unlabelled", "vision/by-its-owner")
    assert site.blockers() == []
    assert names(site.preflight(with_charts=False)[1].plan, "speech/unlabelled", "vision/by-its-owner")


def test_deny_needs_consent_only_for_a_pod_that_would_be_replaced(site):
    declare(site, queue_binding="deny")
    site.add_tenant("bare", queue="speech", namespace="vision")
    assert (site.consent_needed(), site.finding("foreign-queues").objects) == ({}, ("vision/bare",))

    add_replica(site, "web", "vision", "speech")

    assert site.consent_needed() == {"queue_binding": "deny"}
    (disruption,) = site.plan().disruptions
    assert disruption.details == ("vision may not use speech: vision/web",)


def test_the_binding_goes_on_and_tightens_with_consent_each_time_and_goes_off(site):
    add_replica(site, "web", "vision", "speech")
    add_replica(site, "guest", "lab", "vision")
    deploy(site, {"queue_binding": "deny"}, queue_binding="deny")
    assert (actions(site), site.has_work()) == (["Deny", "Audit"], False)

    # What is refused already needs no consent again, but a namespace that loses its queue does.
    declare(site, queue_binding="deny", queues=[SCIENCE, VISION, SPEECH | {"gpu": {"quota": 1}}])
    assert site.consent_needed() == {}
    tighter = {"queue_binding": "deny", "queues": [SCIENCE, VISION | {"namespaces": ["vision"]}, SPEECH]}
    declare(site, {"queue_binding": "deny"}, **tighter)
    needed = site.consent_needed()
    assert needed["queue_binding"].startswith("deny+")
    assert site.plan().disruptions[0].details == ("lab may not use vision: lab/guest",)
    deploy(site, needed, **tighter)
    assert (queue_labels(site, "lab"), site.has_work()) == (["speech"], False)

    deploy(site)
    assert (actions(site), site.cluster.get(kinds.ADMISSION_POLICY, POLICY)) == (None, None)


def test_putting_a_deleted_binding_back_needs_consent_like_turning_it_on(site):
    deploy(site, queue_binding="deny")
    site.remove(kinds.ADMISSION_POLICY_BINDING, POLICY)
    add_replica(site, "web", "vision", "speech")
    assert site.consent_needed() == {"queue_binding": "deny"}


def test_consent_left_in_the_inventory_does_not_approve_a_later_loss_under_the_same_rules(site):
    add_replica(site, "web", "vision", "speech")
    deploy(site, {"queue_binding": "deny"}, queue_binding="deny")
    site.edit(kinds.NAMESPACE, "speech", {"metadata": {"labels": {"queue.aliquot.dev/vision": "true"}}})
    add_replica(site, "let-in-by-hand", "speech", "vision")

    assert site.consent_needed()["queue_binding"].startswith("deny+")


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet"])
def test_a_workload_that_is_between_two_pods_is_named_and_keeps_its_queue(site, kind):
    add_between_pods(site, kind, "speech", "vision")
    declare(site, queue_binding="deny")
    assert site.consent_needed() == {"queue_binding": "deny"}
    assert site.plan().disruptions[0].details == (f"speech may not use vision: {kind} speech/web",)

    declare(site, {"queue_retirement": "science,vision"}, **WITHOUT_VISION)
    assert (site.blockers(), site.finding("retired-queues").objects) == (
        ["retired-queues"],
        (f"{kind} speech/web",),
    )


def test_a_workload_is_not_named_beside_its_pod_or_after_its_end(site):
    add_between_pods(site, "Deployment", "speech", "vision")
    add_replica(site, "web-1", "speech", "vision")
    add_between_pods(site, "Job", "vision", "speech")
    declare(site, queue_binding="deny")
    assert site.finding("foreign-queues").objects == ("Job vision/web", "speech/web-1")

    site.edit(
        kinds.JOB, "web", {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}, "vision"
    )
    assert site.finding("foreign-queues").objects == ("speech/web-1",)


def test_only_the_labels_of_queues_in_the_short_form_are_pruned_and_only_with_the_binding(site):
    by_hand = {"queue.aliquot.dev/speech": "true", "queue.aliquot.dev/theirs": "true"}
    site.edit(kinds.NAMESPACE, "vision", {"metadata": {"labels": by_hand}})
    assert not site.has_work()

    declare(site, queue_binding="warn")

    assert [(edit.name, edit.metadata) for edit in site.plan().edits(kinds.NAMESPACE)] == [
        ("vision", {"labels": {"queue.aliquot.dev/speech": None}})
    ]


def test_a_team_that_is_given_the_default_queue_has_it_alone(site):
    site.add_tenant("of-no-team")
    declare(
        site,
        queue_binding="warn",
        queues=[*TEAMS["queues"], {"name": "default-queue", "namespaces": ["lab"]}],
    )
    assert site.finding("foreign-queues").objects == ("default/of-no-team",)


def test_a_leaf_with_no_namespace_is_warned_of(site):
    declare(site, queue_binding="warn", queues=[*TEAMS["queues"], {"name": "closed"}])
    message = site.finding("queue-namespaces").message
    assert ("closed" in message, "science" in message) == (True, False)


def test_the_binding_must_read_the_label_that_kai_reads(site):
    site.edit(kinds.KAI_CONFIG, "kai-config", {"spec": {"global": {"queueLabelKey": "runai/queue"}}})
    theirs = {"queue_binding": "warn", "kai_scheduler_ownership": "verify"}
    declare(site, **theirs)
    assert "binding-settings" in site.blockers()
    declare(site, **theirs, kai_scheduler_values={"podgrouper": {"queueLabelKey": "runai/queue"}})
    assert "binding-settings" not in ids(site)


def test_the_binding_needs_its_api_and_the_right_to_write_it(site):
    declare(site, queue_binding="warn")
    site.deny("create", "validatingadmissionpolicies.admissionregistration.k8s.io")
    site.api.git_version = "v1.29.9-eks-1"
    assert {"binding-settings", "permissions"} <= set(site.blockers())


def test_a_team_is_retired_with_consent_and_the_others_are_left_alone(site):
    add_scaled_to_zero(site, "vision", "vision")
    declare(site, **WITHOUT_VISION)
    assert site.consent_needed() == {"queue_retirement": "science,vision"}
    with site.writing_nothing():
        plan = site.deploy(check_mode=True, roles=["tenancy"]).plan
    for shown in ("delete the retired queue vision", "Deployment vision/asleep", "privileged -> baseline"):
        assert shown in plan
    assert "unmanaged" not in plan

    deploy(site, {"queue_retirement": "science,vision"}, **WITHOUT_VISION)

    deleted = [
        call.name for call in site.calls if call.verb == "delete" and call.resource.startswith("queues")
    ]
    assert deleted == ["vision", "science"]
    assert site.cluster.get(kinds.QUEUE, "speech")
    assert (queue_labels(site, "vision"), queue_labels(site, "lab")) == ([], ["speech"])
    levels = [
        objects.labels(site.cluster.get(kinds.NAMESPACE, each))[POD_SECURITY_LABEL]
        for each in ("vision", "lab")
    ]
    assert levels == ["baseline", "privileged"]
    assert site.cluster.get(kinds.DEPLOYMENT, "asleep", "vision")
    assert not site.has_work()


def test_a_queue_that_left_the_inventory_earlier_can_be_retired_but_its_successor_needs_new_consent(site):
    deploy(site, queues=[SCIENCE, VISION])
    left = site.cluster.get(kinds.QUEUE, "speech")
    deploy(site, {"queue_retirement": "speech"}, queues=[SCIENCE, VISION], retired_queues=["speech"])
    assert site.cluster.get(kinds.QUEUE, "speech") is None

    site.add(left | {"metadata": left["metadata"] | {"uid": "another"}})

    assert site.consent_needed()["queue_retirement"].startswith("speech+")


@pytest.mark.parametrize("how", ["by-label", "by-its-owner", "by-project", "waiting"])
def test_a_queue_that_holds_a_pod_is_never_retired(site, how):
    if how == "by-its-owner":
        add_replica(site, "job", "elsewhere", "vision", is_labelled=False)
    else:
        site.add_tenant("job", queue="vision", namespace="elsewhere")
        changes = {
            "by-project": {"metadata": {"labels": {QUEUE_LABEL: None, "project": "vision"}}},
            "waiting": {"status": {"phase": "Pending"}},
        }
        site.edit(kinds.POD, "job", changes.get(how, {}), "elsewhere")
    declare(site, {"queue_retirement": "science,vision"}, **WITHOUT_VISION)

    assert (site.blockers(), site.finding("retired-queues").objects) == (
        ["retired-queues"],
        ("elsewhere/job",),
    )

    site.edit(kinds.POD, "job", {"status": {"phase": "Succeeded"}}, "elsewhere")
    assert site.blockers() == []


def test_a_pod_that_arrives_after_the_plan_keeps_its_queue(site):
    declare(site, {"queue_retirement": "science,vision"}, **WITHOUT_VISION)
    run = site._deploy_run(check_mode=False)
    outline = run.start_role(["tenancy"]).outline
    site.add_tenant("late", queue="vision", namespace="vision")

    with pytest.raises(RefusedError, match="vision/late"):
        retire(run, outline)

    assert all(site.cluster.get(kinds.QUEUE, name) for name in ("science", "vision"))


@pytest.mark.parametrize("is_late", [True, False])
def test_a_pod_that_arrives_during_earlier_roles_stops_the_retirement_before_its_first_write(site, is_late):
    declare(site, {"queue_retirement": "science,vision"}, **WITHOUT_VISION)
    run = site._deploy_run(check_mode=False)
    planned = run.start_role(["sharing_mode", "tenancy"])
    if is_late:
        site.add_tenant("late", queue="vision", namespace="vision")

    with pytest.raises(PreflightError, match="vision/late") if is_late else nullcontext():
        assert run.start_role(["tenancy"], planned).outline.steps["tenancy"].retires


def test_the_plan_shows_the_quota_of_a_queue_whose_name_sounds_secret(site):
    declare(site, queues=[SCIENCE, VISION, SPEECH, {"name": "tokenizer", "gpu": {"quota": 0.25}}])
    (line,) = (
        each for each in site.preflight(with_charts=False)[1].plan.splitlines() if "+ queue tokenizer" in each
    )
    assert "0.25" in line


def test_a_parent_is_retired_only_without_its_children(site):
    declare(site, queues=[SPEECH], retired_queues=["science"])
    assert site.finding("retired-queues").objects == ("vision",)
    moved = {key: value for key, value in VISION.items() if key != "parent"}
    declare(site, queues=[SPEECH, moved], retired_queues=["science"])
    assert "retired-queues" not in ids(site)


def test_someone_elses_queue_is_not_retired_and_one_that_is_gone_is_no_work(site):
    declare(site, retired_queues=["theirs"])
    assert not site.has_work()
    site.add(
        {"apiVersion": kinds.QUEUE.api_version, "kind": "Queue", "metadata": {"name": "theirs"}, "spec": {}}
    )
    assert "retired-queues" in site.blockers()


@pytest.mark.soak
def test_ansible_itself_binds_and_retires(site):
    declare(site, {"queue_retirement": "science,vision"}, **WITHOUT_VISION, queue_binding="warn")

    assert site.converge("site", "--tags=tenancy").changed

    assert (site.cluster.get(kinds.QUEUE, "vision"), actions(site)) == (None, ["Warn", "Audit"])
    declare(site, **WITHOUT_VISION, queue_binding=False)
    site.converge("site", "--tags=tenancy")
    assert (actions(site), site.has_work()) == (None, False)


def quota(amount, name="speech", **more):
    return {"name": name, "gpu": {"quota": amount}, **more}


@pytest.mark.parametrize(
    ("queues", "total"),
    [
        ([SCIENCE, VISION, SPEECH], None),
        ([SCIENCE, VISION, quota(36)], "40"),
        ([SCIENCE, VISION, quota(2.5)], "6.5"),
        ([SCIENCE, VISION, quota("unlimited")], None),
        ([quota("unlimited", "science"), quota(5, "vision", parent="science"), SPEECH], "7"),
        ([SCIENCE, VISION, quota(3, parent="default-parent-queue")], "7"),
        ([quota(3)], "7"),  # science has left the inventory, and keeps its quota
    ],
)
def test_quotas_beyond_six_gpus_are_warned_of(site, queues, total):
    declare(site, queues=queues)
    found = [each for each in site.findings() if each.id == "quota-total"]
    assert [(each.level, names(each.message, total, "6")) for each in found] == [
        (Level.WARNING, True)
    ] * bool(total)


@pytest.mark.parametrize(
    ("dev", "is_warned_of"),
    [
        ({"kind": "exclusive"}, True),
        ({"kind": "exclusive", "autoscaled": True}, False),
        ({"kind": "time_sliced", "replicas": 4}, False),
    ],
)
def test_a_pool_that_grows_or_is_sliced_has_room_for_more(site, dev, is_warned_of):
    pools = [{"name": "dev", "selector": {"pool": "dev"}, **dev}, {"name": "rest", "kind": "fractional"}]
    declare(site, queues=[SCIENCE, VISION, quota(8)], pools=pools)
    assert ("quota-total" in ids(site)) is is_warned_of


def test_a_cluster_that_karpenter_grows_has_no_fixed_size(site):
    declare(site, queues=[quota(40)])
    spec = {"limits": {"nvidia.com/gpu": "64"}, "template": {"spec": {}}}
    site.add(
        {
            "apiVersion": kinds.NODE_POOL.api_version,
            "kind": "NodePool",
            "metadata": {"name": "gpu"},
            "spec": spec,
        }
    )
    assert "quota-total" not in ids(site)


def test_a_first_install_warns_once_the_nodes_show_their_gpus(new_site):
    site = new_site(NODES)
    site.declare(sharing_mode="NonMemoryEnforced", queues=[quota(40)])
    assert "quota-total" not in ids(site)
    assert names(site.deploy().remarks, "quota-total", "40", "6")
