"""`aliquot restart-uncapped` evicts only where a restart helps. The tests play the controllers and the scheduler."""

import json
from dataclasses import replace
from itertools import count

import pytest

from aliquot.cli import main
from aliquot.cluster.caps import CapJudgement
from aliquot.cluster.proofs.coverage import FractionStart
from aliquot.cluster.proofs.entries import UncappedSighting
from aliquot.deploy import lock
from aliquot.kube import Cluster, kinds
from aliquot.restarts import evictions
from aliquot.upstream.exporters import FRACTIONING_EXPORTER
from aliquot.util import objects
from aliquot_lab.shapes import DEFAULT_NODES
from tests.cluster.fraction_pods import HAMI, LIMIT, NV, VISIBLE, BoundHalf, container, variable
from tests.cluster.proofs.support import after_failure, after_pass, at, failed, proved, store_entries
from tests.memory_cluster import Refusal
from tests.memory_cluster.controllers import running_status
from tests.memory_cluster.patches import merge_patch
from tests.naming import names

OPT_OUT = {"kai-resource-isolator.io/inject": "false"}
POLICY = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}


class Team:
    """The workloads of the namespace `team`. An evicted pod is replaced at once, as `comes_up` says."""

    def __init__(self, memory, mode, capsys, monkeypatch):
        self.memory, self.mode, self._capsys = memory.install(sharing_mode=mode.value), mode, capsys
        self.comes_up, self.after_eviction, self.events = {"is_capped": True}, lambda pod: None, []
        self._numbers, evict, wait = count(), Cluster.evict, evictions.Restarter._await_replacement

        def evict_and_replace(cluster, pod):
            evict(cluster, pod)
            self.events.append(objects.name(pod))
            for reference in pod["metadata"].get("ownerReferences", ()):
                if self.comes_up:
                    self.pod(f"new-{next(self._numbers)}", reference, **self.comes_up)
            self.after_eviction(pod)

        def note_wait(*arguments):
            self.events.append("wait")
            return wait(*arguments)

        monkeypatch.setattr(Cluster, "evict", evict_and_replace)
        monkeypatch.setattr(evictions.Restarter, "_await_replacement", note_wait)
        monkeypatch.setattr(evictions, "BUDGET_SECONDS", 0)

    def pod(self, name, owner=None, *, is_capped=False, hour=None, changes=None):
        half = BoundHalf(self.mode, name=name)
        if not is_capped:  # as a pod from before the change of mode
            half.annotations.pop("nvidia.com/container.main.gpus.devices", None)
            half.main["volumeMounts"] = []
        half.labels["app"] = name.partition("-")[0]
        half.pod["metadata"]["ownerReferences"] = [owner] if owner else []
        half.pod["status"] = running_status(half.pod)
        if hour is not None:
            half.pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"] = at(hour).isoformat()
        for key, data in half.data.items():
            self.add({"apiVersion": "v1", "kind": "ConfigMap", "data": data}, key)
        return self.memory.add(merge_patch(half.pod, changes or {}))

    def add(self, manifest, name):
        return self.memory.add(merge_patch({"metadata": {"name": name, "namespace": "team"}}, manifest))

    def owner(self, name, kind=kinds.REPLICA_SET, replicas=1, template=None, **fields):
        usual = {
            "metadata": {"labels": {"app": name}, "annotations": {"gpu-fraction": "0.5"}},
            "spec": {"schedulerName": "kai-scheduler", "containers": [container("main")]},
        }
        kind_of = {"apiVersion": kind.api_version, "kind": kind.kind}
        spec = {"replicas": replicas, "template": merge_patch(usual, template or {})}
        status = {"observedGeneration": 1, "replicas": replicas, "updatedReplicas": replicas}
        stored = self.add(merge_patch(kind_of | {"spec": spec, "status": status}, fields), name)
        return kind_of | {"name": name, "uid": stored["metadata"]["uid"], "controller": True}

    def workload(self, name, replicas=1, pods=None, **options):
        owner = self.owner(name, replicas=replicas, **options)
        return [self.pod(f"{name}-{index}", owner, **(pods or {})) for index in range(replicas)]

    def record(self, entry):
        store_entries(
            self.memory.cluster, {self.memory.cluster.get(kinds.NODE, entry.name)["metadata"]["uid"]: entry}
        )

    def run(self, *flags):
        """Return the exit code, and each listed pod's state or the code of its hold."""
        arguments = ["restart-uncapped", "-i", str(self.memory.inventory), "--cluster=lab", "--timeout=0.2"]
        try:
            code = main([*arguments, "--json", *flags])
        except SystemExit as refusal:  # the parser's own errors
            code = refusal.code
        out, self.err = self._capsys.readouterr()
        self.result = json.loads(out) if out else {"pods": []}
        return code, {
            each["name"]: each["hold"]["code"] if each["hold"] else each["state"]
            for each in self.result["pods"]
        }

    @property
    def evicted(self):
        return [each for each in self.events if each != "wait"]


@pytest.fixture
def team(request, new_memory_cluster, capsys, monkeypatch):
    memory = new_memory_cluster([*DEFAULT_NODES, replace(DEFAULT_NODES[-1], name="gpu-2")])
    return Team(memory, getattr(request, "param", HAMI), capsys, monkeypatch)


both_modes = pytest.mark.parametrize("team", [NV, HAMI], indirect=True)
nv_fractions = pytest.mark.parametrize("team", [NV], indirect=True)


@nv_fractions
def test_a_container_that_fractiond_may_have_capped_is_held_until_named(team):
    (pod,) = team.workload("old")
    (status,) = pod["status"]["containerStatuses"]
    restarted = {"status": {"containerStatuses": [status | {"restartCount": 1}]}}
    team.memory.edit(kinds.POD, "old-0", restarted, "team")

    assert (team.run("--apply"), team.evicted) == ((1, {"old-0": "may_be_capped"}), [])
    assert team.run("--apply", "--pod=team/old-0") == (0, {"old-0": "restarted"})


def test_a_pod_that_cannot_be_judged_at_its_turn_is_held(team, monkeypatch):
    team.workload("old")
    unread = CapJudgement(unread="the ConfigMap team/old")
    monkeypatch.setattr(evictions, "exposure_of", lambda *_: None)
    monkeypatch.setattr(
        evictions, "RestartView", type("Blind", (evictions.RestartView,), {"judge_caps": lambda *_: [unread]})
    )

    assert (team.run("--apply"), team.evicted) == ((1, {"old-0": "unread"}), [])


@both_modes
def test_a_list_writes_nothing_and_apply_restarts_only_what_it_lists(team):
    team.workload("old")
    team.workload("sound", pods={"is_capped": True})

    with team.memory.writing_nothing():
        assert team.run() == (1, {"old-0": "restartable"})
    assert team.run("--apply") == (0, {"old-0": "restarted"})

    assert (team.evicted, team.result["pods"][0]["replacement"]) == (["old-0"], "team/new-0")
    assert [call for call in team.memory.writes if call.verb == "delete"] == []
    with team.memory.writing_nothing():
        assert team.run("--apply") == (0, {})


def test_one_goes_first_and_then_a_few_at_a_time_with_one_of_each_workload(team):
    for name, replicas in (("a", 3), ("b", 1), ("c", 1), ("d", 1)):
        team.workload(name, replicas)

    assert team.run("--apply", "--at-a-time=2")[0] == 0

    assert " ".join(team.events) == "a-0 wait a-1 b-0 wait wait a-2 c-0 wait wait d-0 wait"


PENDING = {"spec": {"nodeName": None, "terminationGracePeriodSeconds": 0}, "status": None}
AT_ONCE = {"changes": {"spec": {"terminationGracePeriodSeconds": 0}}}


@pytest.mark.parametrize(
    "comes_up",
    [{"is_capped": False}, {"is_capped": True, "changes": PENDING}, None],
    ids=["uncapped", "pending", "never created"],
)
def test_it_stops_at_a_replacement_that_does_not_come_up_capped_and_a_rerun_spares_that_workload(
    team, comes_up
):
    team.workload("a", 2, pods=AT_ONCE)
    team.comes_up = comes_up

    assert team.run("--apply") == (1, {"a-0": "evicted", "a-1": "restartable"})
    assert names(team.result["stopped"]["message"], "team/a-0")
    if comes_up != {"is_capped": False}:
        assert team.run("--apply") == (1, {"a-1": "workload_unsettled"})
    assert team.evicted == ["a-0"]


def test_a_replacement_on_a_node_that_has_failed_meanwhile_does_not_count_as_capped(team):
    team.workload("a", 2)
    team.after_eviction = lambda _: team.record(failed("gpu-1"))
    assert team.run("--apply") == (1, {"a-0": "evicted", "a-1": "restartable"})


HOLDS = {}


def held(code, *, unless_named=False, mode=HAMI):
    """Register a function that makes the pod a-0, or gives the options of its workload, with the hold expected."""

    def register(arrange):
        HOLDS[arrange.__name__] = pytest.param(mode, arrange, code, unless_named, id=arrange.__name__)
        return arrange

    return register


@held("no_controller", unless_named=True)
def bare(team):
    team.pod("a-0")


@held("no_controller", unless_named=True)
def its_owner_was_replaced(team):
    team.pod("a-0", team.owner("a") | {"uid": "an-earlier-one"})


@held("other_controller", unless_named=True)
def of_a_job(team):
    team.workload("a", kind=kinds.JOB)


@held("other_controller", unless_named=True)
def of_an_unknown_controller(team):
    team.pod(
        "a-0", {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "a", "uid": "1", "controller": True}
    )


@held("other_controller", unless_named=True)
def of_a_stateful_set_under_another_controller(team):
    above = {"apiVersion": "x.io/v1", "kind": "LeaderWorkerSet", "name": "a", "uid": "1", "controller": True}
    team.workload("a", kind=kinds.STATEFUL_SET, metadata={"ownerReferences": [above]})


def in_group(team, **spec):
    team.add({"apiVersion": kinds.POD_GROUP.api_version, "kind": "PodGroup", "spec": spec}, "pg")
    team.workload("a", pods={"changes": {"metadata": {"annotations": {"pod-group-name": "pg"}}}})


@held("gang", unless_named=True)
def of_a_gang(team):
    in_group(team, minMember=2)


@held("protected", unless_named=True)
def asks_not_to_be_disrupted(team):
    team.workload(
        "a", pods={"changes": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}}
    )


@held("workload_unsettled", unless_named=True)
def would_come_back_at_another_revision(team):
    team.workload("a", kind=kinds.STATEFUL_SET, status={"updatedReplicas": 0})


@held("node_closed", unless_named=True)
def on_a_cordoned_node(team):
    team.workload("a")
    team.memory.edit(kinds.NODE, "gpu-1", {"spec": {"unschedulable": True}})


@held("template")
def opts_out(team):
    team.workload("a", template={"metadata": {"annotations": OPT_OUT}})


@held("template")
def raises_its_own_limit(team):
    bypass = container("main", variable(f"{LIMIT}_0", "40g"))
    team.workload("a", template={"spec": {"containers": [bypass]}})


@held("template", mode=NV)
def has_a_sidecar_that_sees_every_gpu(team):
    both = [container("main"), container("exporter", variable(VISIBLE, "all"))]
    team.workload("a", template={"spec": {"containers": both}})


@held("template", mode=NV)
def passes_the_scheduler_by(team):
    team.workload("a", template={"spec": {"nodeName": "gpu-1"}})


@held("admission")
def in_a_namespace_that_the_webhook_passes_over(team):
    team.workload("a")
    team.memory.edit(
        kinds.NAMESPACE, "team", {"metadata": {"labels": {"kai-resource-isolator.io/webhook": "ignore"}}}
    )


@held("admission")
def while_the_isolator_is_down(team):
    team.workload("a")
    (webhook,) = team.memory.cluster.list(
        kinds.DEPLOYMENT, team.memory.spec().components["hami_isolator"].namespace
    )
    team.memory.edit(kinds.DEPLOYMENT, objects.name(webhook), {"status": None}, objects.namespace(webhook))


def refuse_dry_runs(team, message):
    def refuse(item, _):
        if objects.name(item) == "aliquot-dry-run" and "hostname" not in item["spec"]:
            raise Refusal(403, message)
        if objects.name(item) == "aliquot-dry-run":
            raise Refusal(422, f"is invalid: {item['spec']['hostname']} {item['spec']['containers']}")

    team.memory.store.admission.append(refuse)


@held("admission")
def pod_security_would_refuse_its_replacement(team):
    team.workload("a")
    refuse_dry_runs(team, 'pods "x" is forbidden: violates PodSecurity "baseline:latest": hostPath volumes')


def under_quota(team, used):
    team.workload("a")
    status = {"hard": {"pods": "1"}, "used": {"pods": used}}
    team.add({"apiVersion": "v1", "kind": "ResourceQuota", "status": status}, "pods")
    refuse_dry_runs(team, 'pods "x" is forbidden: exceeded quota: pods')


@held("admission")
def its_resource_quota_has_shrunk(team):
    under_quota(team, used="2")


@held("node_broken")
def on_a_node_that_has_failed(team):
    team.workload("a")
    team.record(failed("gpu-1"))


@held("node_broken", mode=NV)
def on_a_node_without_fractiond(team):
    team.workload("a")
    for pod in team.memory.cluster.list(kinds.POD, fields="spec.nodeName=gpu-1"):
        if "fractiond" in objects.name(pod):
            team.memory.remove(kinds.POD, objects.name(pod), objects.namespace(pod))


@held("broken_node_open")
def could_land_on_a_node_that_has_failed(team):
    team.workload("a")
    team.record(failed("gpu-2"))


@held("no_place")
def selects_no_node(team):
    team.workload("a", template={"spec": {"nodeSelector": {"pool": "gone"}}})


@held("no_place")
def its_queue_is_gone(team):
    in_group(team, queue="gone")


@held("admission")
def the_binding_denies_the_queue_that_its_owner_names(team):
    in_group(team, queue="theirs")
    team.memory.add(
        {"apiVersion": kinds.QUEUE.api_version, "kind": "Queue", "metadata": {"name": "theirs"}, "spec": {}}
    )
    team.memory.declare(**team.memory.variables, queue_binding="deny")


@held("no_place")
def its_queue_has_shrunk(team):
    in_group(team, queue="small", priorityClassName="inference")
    spec = {"resources": {"gpu": {"quota": 1, "limit": -1}}}
    status = {"allocatedNonPreemptible": {"nvidia.com/gpu": "1500m"}}
    kind = {"apiVersion": kinds.QUEUE.api_version, "kind": "Queue"}
    team.memory.add(kind | {"metadata": {"name": "small"}, "spec": spec, "status": status})


@held("stack_not_ready")
def while_the_scheduler_is_down(team):
    team.workload("a")
    team.memory.edit(kinds.DEPLOYMENT, "kai-scheduler-default", {"status": None}, "kai-scheduler")


@held("stack_not_ready", mode=NV)
def while_cdi_is_off(team):
    team.workload("a")
    team.memory.edit(kinds.CLUSTER_POLICY, "cluster-policy", {"spec": {"cdi": {"enabled": False}}})


@held("stack_not_ready")
def while_the_record_is_damaged(team):
    team.workload("a")
    damage_the_record(team)


def damage_the_record(team):
    metadata = {"name": "aliquot-proofs-3", "namespace": "aliquot-system"}
    team.memory.add({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"x": "?"}})


@held("cluster_changing")
def while_site_yml_runs(team):
    team.workload("a")
    lock.Lock(team.memory.cluster, "elsewhere/1").acquire()


def add_budget(team, allowed, app="a"):
    spec, status = {"selector": {"matchLabels": {"app": app}}}, {"disruptionsAllowed": allowed}
    team.add(POLICY | {"spec": spec, "status": status}, app)


@held("budget")
def its_budget_is_spent(team):
    team.workload("a")
    add_budget(team, 0)


@pytest.mark.parametrize(("team", "arrange", "code", "unless_named"), HOLDS.values(), indirect=["team"])
def test_a_pod_is_left_alone_and_naming_it_accepts_only_the_tenants_risks(team, arrange, code, unless_named):
    arrange(team)

    assert (team.run("--apply"), team.evicted) == ((1, {"a-0": code}), [])
    assert team.result["pods"][0]["hold"]["next_step"]

    exit_code, states = team.run("--apply", "--pod=team/a-0")
    if unless_named:
        assert (exit_code, states) == (0, {"a-0": "removed" if code == "no_controller" else "restarted"})
    else:
        assert (states, team.evicted) == ({"a-0": code}, [])


def test_a_full_resource_quota_does_not_hold_the_pod_that_fills_it(team):
    under_quota(team, used="1")
    assert team.run("--apply") == (0, {"a-0": "restarted"})


def test_a_failed_node_that_is_closed_holds_nobody_elsewhere(team):
    could_land_on_a_node_that_has_failed(team)
    team.memory.edit(kinds.NODE, "gpu-2", {"spec": {"taints": [{"key": "closed", "effect": "NoSchedule"}]}})
    assert team.run("--apply") == (0, {"a-0": "restarted"})


@nv_fractions
def test_after_a_repair_only_those_that_started_since_the_last_good_proof_are_restarted(team):
    started = {
        name: team.workload(name, pods={"is_capped": True, "hour": hour})[0]
        for name, hour in (("early", 1), ("exposed", 3), ("seen", 3), ("late", 7))
    }
    broken = after_failure(proved("gpu-1", 2), 4)
    team.record(broken)
    assert team.run("--apply") == (1, dict.fromkeys(("exposed-0", "late-0", "seen-0"), "node_broken"))

    team.record(
        replace(after_pass(broken, 6), seen_capped=frozenset([FractionStart.of(started["seen"]).key]))
    )
    assert team.run("--apply") == (0, {"exposed-0": "restarted"})
    assert team.result["pods"][0]["evidence"] == "started_before_repair"


@nv_fractions
def test_a_pod_over_its_limit_is_restarted_once_its_node_has_been_proved_since(team):
    (pod,) = team.workload("a", pods={"is_capped": True, "hour": 3})
    labels = f'namespace="team",pod="a-0",pod_uuid="{pod["metadata"]["uid"]}",gpu_uuid="GPU-1"'
    for each in team.memory.cluster.list(kinds.POD, "gpu-fractioning", fields="spec.nodeName=gpu-1"):
        page = f"{FRACTIONING_EXPORTER.of_pods.name}{{{labels}}} {30_000 * 2**20}\n"
        team.memory.api.pod_pages["gpu-fractioning", objects.name(each), "proxy/metrics"] = page
    team.record(proved("gpu-1", 2))
    assert team.run("--apply") == (1, {"a-0": "node_broken"})

    team.record(proved("gpu-1", 4))
    assert team.run("--apply") == (0, {"a-0": "restarted"})
    assert team.result["pods"][0]["evidence"] == "over_limit"


def test_a_pod_that_an_earlier_run_found_uncapped_is_restarted_once_its_node_has_been_proved_since(team):
    pod, _ = team.workload("a", 2, pods={"is_capped": True, "hour": 3})
    sighting = UncappedSighting(at(4), "audit.inside", FractionStart.of(pod).key)
    entry = proved("gpu-1", 2).after_sightings({sighting: at(3)})
    team.record(entry)
    assert team.run("--apply") == (1, {"a-0": "node_broken"})

    team.record(after_pass(entry, 5))
    assert team.run("--apply") == (0, {"a-0": "restarted"})
    assert team.result["pods"][0]["evidence"] == "seen_uncapped"


@nv_fractions
def test_each_pod_is_looked_at_again_before_its_turn(team):
    team.record(after_pass(after_failure(proved("gpu-1", 2), 4), 6))
    for name in "abcd":
        team.workload(name, pods={"is_capped": True, "hour": 3})

    def meanwhile(pod):
        team.after_eviction = lambda _: None
        (twin,) = team.memory.cluster.get(kinds.POD, "b-0", "team")["metadata"]["ownerReferences"]
        team.memory.remove(kinds.POD, "b-0", "team")
        team.pod("b-0", twin, is_capped=True, hour=3)
        team.memory.edit(kinds.POD, "c-0", {"status": running_status(pod)}, "team")
        team.workload("unlisted")
        add_budget(team, 0, "d")

    team.after_eviction = meanwhile

    assert team.run("--apply") == (
        1,
        {"a-0": "restarted", "b-0": "resolved", "c-0": "resolved", "d-0": "budget"},
    )
    assert team.evicted == ["a-0"]


def test_site_yml_that_starts_meanwhile_ends_the_evictions(team):
    team.workload("a", 2)
    team.after_eviction = lambda _: lock.Lock(team.memory.cluster, "elsewhere/1").acquire()
    assert team.run("--apply") == (1, {"a-0": "restarted", "a-1": "cluster_changing"})


def test_two_runs_do_not_evict_at_once(team):
    team.workload("a")
    lock.Lock(team.memory.cluster, "elsewhere/1", name=evictions.LEASE).acquire()
    assert team.run("--apply") == (1, {"a-0": "restartable"})
    assert names(team.result["stopped"]["message"], "elsewhere")


@pytest.mark.parametrize("trouble", ["interrupted", "forbidden"])
def test_a_run_that_is_cut_short_still_names_whom_it_evicted(team, trouble):
    def cut_short(_):
        if trouble == "interrupted":
            raise KeyboardInterrupt
        team.memory.deny("list", "pods")

    team.workload("a", 2)
    team.after_eviction = cut_short
    assert team.run("--apply") == (1, {"a-0": "evicted", "a-1": "restartable"})
    assert team.result["stopped"]


def test_naming_narrows_the_run_and_never_evicts_a_capped_pod(team):
    team.workload("a")
    team.pod("sound", is_capped=True)
    assert (team.run("--apply", "--pod=team/sound"), team.run("--apply", "-n", "default")) == (
        (0, {}),
        (0, {}),
    )
    assert team.evicted == []


@pytest.mark.parametrize(
    "flag",
    [
        "--pod=a-0",
        "--pod=team/",
        "--pod=team/b",
        "--namespace=taem",
        "--namespace=",
        "--at-a-time=0",
        "--timeout=nan",
    ],
)
def test_bad_usage_evicts_nobody(team, flag):
    team.workload("a")
    assert (team.run("--apply", flag), team.evicted) == ((2, {}), [])
    assert flag.partition("=")[0] in team.err


def test_another_cluster_behind_the_context_is_left_alone(team):
    team.workload("a")
    team.memory.variables["cluster_uid"] = "0b6c3c1e-6a5e-4a0b-9d53-5f1f0f6c2d11"
    assert (team.run("--apply"), team.evicted) == ((2, {}), [])


def test_a_mode_that_site_yml_has_not_yet_applied_judges_nobody(team):
    team.workload("a", pods={"is_capped": True})
    team.memory.declare(sharing_mode="NvFractions")
    assert (team.run("--apply"), team.evicted) == ((10, {}), [])
    assert names(team.err, "NvFractions", "HamiCore")


@pytest.mark.parametrize(
    "blind",
    [damage_the_record, lambda team: team.memory.deny("get", "configmaps", "team")],
    ids=["record", "limit"],
)
def test_what_cannot_be_read_is_not_called_capped(team, blind):
    team.workload("a", pods={"is_capped": True})
    blind(team)
    assert (team.run("--apply"), len(team.result["problems"])) == ((10, {}), 1)


def test_the_text_names_each_pod_with_its_node_and_its_hold(team, capsys):
    team.workload("a")
    team.pod("lonely")
    assert main(["restart-uncapped", "-i", str(team.memory.inventory), "--cluster=lab"]) == 1
    out = capsys.readouterr().out
    assert names(out, "team/a-0", "gpu-1")
    assert names(out, "no_controller", "--pod team/lonely")
    assert names(out, "lab", "--apply")


def test_every_pod_is_named_before_the_first_is_evicted(team):
    listed = team.workload("a", 12, pods=AT_ONCE)
    team.comes_up = None
    team.run("--apply")
    assert set(map(objects.full_name, listed)) <= set(team.err.partition("Evicted")[0].split())


def test_a_refusal_that_quotes_the_template_gives_away_none_of_its_variables(team):
    main = container("main", variable("DATABASE", "correct-horse"))
    team.workload("a", template={"spec": {"containers": [main]}})
    refuse_dry_runs(team, "a policy refuses the variable DATABASE with the value correct-horse")

    assert team.run() == (1, {"a-0": "admission"})
    shown = json.dumps(team.result)
    assert ("DATABASE" in shown, "correct-horse" in shown) == (True, False)


def test_a_tenants_text_neither_steers_the_terminal_nor_forges_a_line(team, capsys):
    team.workload("a")
    refuse_dry_runs(team, "a policy refuses the label \x1b[2J\nlab: nothing is listed")

    main(["restart-uncapped", "-i", str(team.memory.inventory), "--cluster=lab"])
    out = capsys.readouterr().out
    assert ("nothing is listed" in out, "\x1b" in out, "\nlab: nothing" in out) == (True, False, False)
