"""`aliquot why` and `aliquot queues` read files in every form in which people save them."""

import json
import re
from pathlib import Path

import pytest
import yaml

from aliquot.cli import main
from aliquot.kube import Cluster, kinds
from aliquot.why.dump import as_list, write_dump
from aliquot.why.kept_fields import SHAPES
from aliquot.why.snapshot import NOT_IN_FILES
from tests.naming import names
from tests.why import scenarios
from tests.why.world import World

UNSET_LIMITS = Path(__file__).with_name("unset-limits.yaml")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line, **files):
        for name, content in files.items():
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(line.split()), *capsys.readouterr()

    return command


def dump_of(scenario):
    return scenarios.SCENARIOS[scenario].world().as_kubectl()


BLOCKED = dump_of("child_is_larger_than_its_parent")
ITEMS = BLOCKED["items"]
FORMS = {
    "a YAML List": yaml.safe_dump(BLOCKED),
    "a JSON List": json.dumps(BLOCKED, indent=4),
    "several documents": yaml.safe_dump_all([None, *ITEMS]),
    "YAML appended with no separator": "".join(
        yaml.safe_dump(json.loads(json.dumps(each))) for each in ITEMS
    ),
    "JSON appended": "\n".join(map(json.dumps, ITEMS)),
    "a JSON array": json.dumps(ITEMS),
    "the API's own lists": "\n".join(
        json.dumps(
            {
                "apiVersion": each["apiVersion"],
                "kind": f"{each['kind']}List",
                "items": [{key: each[key] for key in each.keys() - {"apiVersion", "kind"}}],
            }
        )
        for each in ITEMS
    ),
    "PowerShell's UTF-16": yaml.safe_dump(BLOCKED).replace("\n", "\r\n").encode("utf-16"),
    "JSON with a BOM": json.dumps(BLOCKED).encode("utf-8-sig"),
    "more than a values file may hold": yaml.safe_dump(BLOCKED) + f"# {'x' * 78}\n" * 15_000,
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_output_is_read_in_every_form(run, form):
    code, out, _ = run("why team/work --from dump --json", dump=FORMS[form])

    answer = json.loads(out)
    assert (code, answer["verdict"], answer["causes"][0]["id"]) == (1, "cause", "parent-queue-limit")


def test_several_files_and_a_folder(run):
    Path("saved/more").mkdir(parents=True)
    Path("saved/notes.txt").write_text("not: [yaml")
    for number, item in enumerate(ITEMS[:-1]):
        Path(f"saved/more/{number}.yml").write_text(yaml.safe_dump(item))

    code, out, _ = run("why team/work --from saved last --json", last=json.dumps(ITEMS[-1]))

    assert (code, json.loads(out)["causes"][0]["id"]) == (1, "parent-queue-limit")


def test_the_exit_code_tells_the_verdicts_apart(run):
    healthy, terse = World(), World()
    healthy.running()
    terse.pending()
    dumps = (healthy.as_kubectl(), dump_of("scaling_pod_is_nominated"), BLOCKED, terse.as_kubectl())

    results = [run("why team/work --from dump", dump=json.dumps(each)) for each in dumps]

    assert [(code, out.splitlines()[3].split()[0]) for code, out, _ in results] == [
        (0, "Nothing"),
        (0, "Normal"),
        (1, "Cause"),
        (10, "Cannot"),
    ]


def test_another_projects_queue_is_not_taken_for_kais(run):
    world = World()
    world.pending()
    stranger = {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "Queue",
        "metadata": {"name": "vision"},
    }

    code, out, _ = run(
        "why team/work --from a b --json",
        a=json.dumps(world.as_kubectl([kinds.QUEUE])),
        b=json.dumps(stranger),
    )

    assert (code, names(json.loads(out)["not_seen"], "Queue vision")) == (10, True)


POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: work, namespace: team}\n"


@pytest.mark.parametrize(
    ("line", "content", "named"),
    [
        ("why Work! --from dump", POD, ["NAMESPACE/POD"]),
        ("why team/pod/work -n other --from dump", POD, ["team", "-n", "other"]),
        ("why work -n other --from dump", POD, ["other/work"]),
        ("why pytorchjob/fit --from dump", POD, ["pytorchjob", "-n"]),
        ("why team/wrok --from dump", POD, ["team/wrok", "team/work?"]),
        ("why team/deploy/work --from dump", POD, ["deployment team/work"]),
        ("why team/work --from absent", "", ["absent"]),
        ("why team/work --from .", "", ["holds no file"]),
        (
            "why team/work --from dump",
            "NAME   READY   STATUS\nwork   0/1     Pending\n",
            ["`kubectl get -o yaml`"],
        ),
        ("why team/work --from dump", '{"apiVersion": "v1",\n"items": [', ["dump", "line 2", "JSON"]),
        ("why team/work --from dump", POD + "spec: [", ["dump", "YAML"]),
        (
            "why team/work --from dump",
            POD + "spec: {containers: main}",
            ["Pod work", "spec.containers", "list"],
        ),
        (
            "why team/work --from dump",
            POD + "spec: {overhead: {cpu: much}}",
            ["Pod work", "spec.overhead", "quantity"],
        ),
        ("why team/work --from dump --save dump", POD, ["save", "dump"]),
        ("why team/work -i dump", "", ["-i", "--cluster"]),
        ("why team/work --from dump --kubeconfig dump", POD, ["--kubeconfig", "--context"]),
        (
            "queues --context prod --kubeconfig dump",
            "contexts: [{name: production}]",
            ["--context", "dump", "prod"],
        ),
    ],
)
def test_bad_input_exits_2_and_names_the_fault(run, line, content, named):
    code, _, err = run(line, dump=content)

    assert (code, names(err, *named)) == (2, True), err
    assert Path("dump").read_text() == content


@pytest.mark.parametrize("line", ["why team/work", "queues"])
def test_the_current_context_is_never_assumed(run, line):
    code, _, err = run(line)
    assert code == 2
    assert "--context" in err


def test_another_cluster_than_the_inventory_means_is_refused(run, memory):
    inventory = memory.declare(cluster_uid="00000000-0000-0000-0000-000000000000")

    code, _, err = run(f"queues -i {inventory} --cluster lab")

    assert (code, names(err, "aliquot_cluster_uid")) == (2, True)


def test_what_is_gathered_holds_no_secret():
    world = World()
    pod = world.pending(
        {"gpu-fraction": "0.5", "example.dev/note": "hunter2"}, message="http://me:hunter2@proxy"
    )
    secret = {"env": [{"name": "ANY", "value": "hunter2"}], "args": ["hunter2"], "command": ["hunter2"]}
    pod["spec"]["containers"][0] |= secret
    world.profile()
    world.add(kinds.CONFIG_MAP, "profiles", "gpu-operator", data={"other": "hunter2"})

    saved = json.dumps(as_list(world.snapshot()))

    assert ("gpu-fraction" in saved, "quarters" in saved, "hunter2" in saved) == (True, True, False)


def test_a_tenants_text_cannot_steer_the_terminal(run):
    world = World()
    world.running({"gpu_fraction\x1b\x07": "0.5"})

    code, out, _ = run("why team/work --from dump", dump=json.dumps(world.as_kubectl()))

    assert (code, "\x1b" in out) == (1, False)


def test_queues_are_shown_as_a_tree_in_human_units(run):
    world = World()
    status = {
        "allocated": {"nvidia.com/gpu": "1499990u", "cpu": "2500m", "memory": "3Gi"},
        "requested": {"nvidia.com/gpu": "2"},
    }
    resources = {
        "gpu": {"quota": 2.5, "limit": 4},
        "cpu": {"limit": 16000},
        "memory": {"limit": 68719.476736},
    }
    world.add(kinds.QUEUE, "vision", spec={"resources": resources}, status=status)

    code, out, _ = run("queues --from dump", dump=json.dumps(world.as_kubectl()))
    rows = json.loads(run("queues --from dump --json")[1])["queues"]

    assert (code, [line.split()[0] for line in out.splitlines()[2:]]) == (
        0,
        ["default-queue", "science", "vision"],
    )
    assert out.splitlines()[-1].startswith("  vision")
    assert (out.splitlines()[1].split()[1], rows[2]["gpu"]["used"]) == ("BOOKED", 1.5)
    assert " ".join(out.splitlines()[-1].split()) == "vision 1.5 2.5 4 2.5 unlimited 16 3 unlimited 64 0.5"
    assert (rows[2]["parent"], rows[2]["memory"]["limit"], rows[1]["takes_pods"]) == ("science", 64, False)


def test_queues_that_cannot_work_are_shown_with_a_warning(run):
    world = World()
    world.queue("science", "vision", limit=1)
    world.queue("vision", "science", limit=2)
    world.queue("lost", "nowhere")

    code, out, _ = run(
        "queues --from dump unset", dump=json.dumps(world.as_kubectl()), unset=UNSET_LIMITS.read_text()
    )

    expected = [
        ("faculty:", "memory", 0),
        ("optics:", "GPU", "CPU", "memory", 0),
        ("lost:", "nowhere", NOT_IN_FILES),
        ("science:", "ancestor"),
        ("vision:", "ancestor"),
        ("vision:", "parent", "1 GPU"),
    ]
    warnings = [line for line in out.splitlines() if "warning" in line]
    assert code == 0
    assert all(names(line, *things) for line, things in zip(warnings, expected, strict=True)), out
    assert not any(names(warnings[0], resource) for resource in ("GPU", "CPU"))


def test_files_without_queues_are_not_a_cluster_without_queues(run):
    code, _, err = run("queues --from dump", dump=POD)

    assert (code, names(err, "Queues")) == (10, True)


def pod_in(namespace):
    world = World()
    world.running(namespace=namespace, name="api")
    return world


@pytest.mark.parametrize(
    ("words", "other_namespace", "expected"),
    [
        ("api -n ds", "ds", "pod ds/api"),
        ("pod/api --namespace ds", "ds", "pod ds/api"),
        ("deploy/api -n team", "ds", "deployment team/api"),
        ("deployments.apps/api", "ds", "deployment team/api"),
        ("deployment api -n team", "ds", "deployment team/api"),
        ("api", "ml", "pod ml/api"),
        ("ml/api -n ml", "ml", "pod ml/api"),
        ("team/deployment/api", "ds", "deployment team/api"),
        ("deploy/api", "ds", "deployment team/api"),
        ("deploy/api", "deploy", "pod deploy/api"),
    ],
)
def test_a_target_is_named_as_for_kubectl_or_with_its_namespace_in_front(
    run, words, other_namespace, expected
):
    world = pod_in(other_namespace)
    world.running(owner=world.workload())

    _, out, _ = run(f"why {words} --from dump --json", dump=json.dumps(world.as_kubectl()))

    assert "{kind} {namespace}/{name}".format(**json.loads(out)["target"]) == expected


def test_the_contexts_namespace_is_the_default_and_a_saved_file_keeps_the_inventory(run, memory):
    pools = [{"name": "shared", "kind": "fractional", "autoscaled": True}]
    inventory = memory.declare(pools=pools)
    config = yaml.safe_load(memory.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = "kube-public"
    memory.kubeconfig.write_text(json.dumps(config))
    pod = World().pending({}, gpus=1, namespace="kube-public", schedulerName="default-scheduler")
    with Cluster("lab", memory.kubeconfig) as cluster:
        cluster.create(pod)

    _, live, _ = run(f"why pod/work -i {inventory} --cluster lab --json --save saved.yaml")
    _, again, _ = run("why pod/work --from saved.yaml --json")

    assert json.loads(live)["waiting"][0]["id"] == "node-expected"
    assert json.loads(again) | {"source": "lab"} == json.loads(live)
    assert Path("saved.yaml").stat().st_mode & 0o077 == 0


def test_a_saved_file_holds_no_secret_and_of_a_tenants_log_only_the_frameworks_words(tmp_path):
    world = scenarios.SCENARIOS["pytorch_reaches_its_half"].world()
    world.log_texts["work --previous"] = world.log_texts["work --previous"].replace("GPU 0", "hunter2 GPU 0")
    world.log_texts["work --previous"] += "logging in with hunter2"
    secrets = {
        "example.dev/gpu-license-token": "hunter2",
        "example.dev/queue-url": "amqp://me:hunter2@broker",
        "vault.hashicorp.com/agent-inject-template-nvidia": "hunter2",
        "nvidia.com/ngc-key": "hunter2",
        "gpu-team.example.dev/config": '{"db": "hunter2"}',
        "run.ai/command": "train.py --wandb hunter2",
        "kubectl.kubernetes.io/last-applied-configuration": "hunter2",
    }
    pod = world.add(kinds.POD, "work", "team", metadata={"annotations": secrets})
    world.event(pod, "Unhealthy", "probe failed: token=hunter2")
    world.event(pod, "Unhealthy", 'probe failed: Get "http://10.0.0.1/health?sig=hunter2"')
    pod["status"]["containerStatuses"][0]["lastState"]["terminated"]["message"] = "logging in with hunter2"

    write_dump(world.snapshot(), tmp_path / "saved.yaml")

    saved = (tmp_path / "saved.yaml").read_text()
    assert ("hunter2" in saved, "epoch" in saved, "Tried" in saved) == (False, False, True)


def test_the_manuals_recipe_saves_every_kind_that_is_read():
    page = (Path(__file__).parents[2] / "docs/how-to/troubleshooting.md").read_text()
    recipe = page.partition("for kind in")[2].partition("done")[0]

    assert [kind.plural for kind in SHAPES if not re.search(rf"\b{kind.plural}\b", recipe)] == []
