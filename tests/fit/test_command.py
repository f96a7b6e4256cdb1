"""`aliquot fit` reads manifests as users write them, and gives bad ones the exit code 2."""

import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from aliquot.cli import main
from aliquot.errors import InputError
from aliquot.fit.output import as_text, as_tree
from tests.fit.support import custom, pod, predict_in, template, workload
from tests.naming import names
from tests.strategies import seeded
from tests.why.world import World

SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "api"}}


@pytest.fixture
def saved(tmp_path):
    world = World()
    world.running(namespace="others")
    (path := tmp_path / "saved.json").write_text(json.dumps(world.as_kubectl()))
    return path


@pytest.fixture
def run(saved, tmp_path, capsys):
    def command(text, *options):
        (tmp_path / "manifest.yaml").write_text(text if isinstance(text, str) else yaml.safe_dump_all(text))
        code = main(["fit", str(tmp_path / "manifest.yaml"), *options, "--from", str(saved)])
        return code, "".join(capsys.readouterr())

    return command


def test_the_text_names_the_container_the_limit_and_the_queue(run):
    code, text = run([SERVICE, pod()])

    assert code == 0
    assert all(names(text, each) for each in ("team/work", "main", "20,480 MiB", "vision")), text


def test_standard_input_takes_several_documents(saved):
    command = [sys.executable, "-m", "aliquot", "fit", "-", "--json", "--from", saved]
    text = yaml.safe_dump_all([pod(), None, SERVICE, workload("Job", template(queue="nowhere"))])

    done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)

    answer = json.loads(done.stdout)
    assert (done.returncode, answer["outcome"]) == (1, "never")
    assert [(each["kind"], each["outcome"]) for each in answer["workloads"]] == [
        ("Pod", "start"),
        ("Job", "never"),
    ]


def test_the_namespace_comes_from_the_option_unless_the_manifest_has_one(run):
    bare = pod()
    del bare["metadata"]["namespace"]

    assert json.loads(run([bare], "--json", "-n", "ml")[1])["workloads"][0]["namespace"] == "ml"
    assert run([pod()], "-n", "ml")[0] == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ("manifest.yaml", "no object")),
        ([SERVICE], ("manifest.yaml", "Service")),
        ("kind: [", ("manifest.yaml", "line")),
        ("replicas: 3\n", ("apiVersion", "kind")),
        ([workload("Deployment", replicas="3")], ("api", "replicas")),
        ([workload("Deployment", replicas=10**9)], ("api", "5,000")),
        ([custom("apps/v1", "Deployment")], ("api", "containers")),
        ([pod() | {"kind": "pod"}], ("v1 pod", "v1 Pod")),
        ([workload("Deployment") | {"apiVersion": "v1"}], ("v1 Deployment", "apps/v1 Deployment")),
        ([pod(limits={"memory": "lots"})], ("work", "quantity")),
        ([pod() | {"apiVersion": "../../x"}], ("work", "apiVersion")),
    ],
)
def test_bad_input_is_named(run, text, words):
    code, message = run(text)

    assert (code, names(message, *words)) == (2, True), message


def test_standard_input_cannot_be_both_sources(capsys):
    assert main(["fit", "-", "--from", "-"]) == 2


def test_control_characters_in_a_manifest_do_not_reach_the_terminal(run):
    assert "\x1b" not in run([pod(queue="a\x1b[2Jb")])[1]


def places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    return [each for key, child in children for each in ((*path, key), *places(child, (*path, key)))]


def rich_workload(kind):
    term = {"labelSelector": {"matchLabels": {"app": "api"}}, "topologyKey": "zone"}
    made = template(
        {"gpu-memory": "4096", "nvidia.com/container.main.gpu-compute.mode": "sm-sharing"},
        limits={"cpu": "1"},
        affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        volumes=[{"name": "keys", "secret": {"secretName": "keys"}}],
        tolerations=[{"operator": "Exists"}],
    )
    more = {
        "strategy": {"rollingUpdate": {"maxSurge": 1}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
    }
    item = workload(
        "Deployment", made, replicas=2, annotations={"kai.scheduler/batch-min-member": "2"}, **more
    )
    return item | dict(zip(("apiVersion", "kind"), kind, strict=True))


@settings(seeded, max_examples=150)
@given(st.sampled_from([("apps/v1", "Deployment"), ("kubeflow.org/v1", "TFJob")]), st.data())
def test_any_value_in_any_field_gives_an_answer_or_an_input_error(kind, data):
    item = holder = rich_workload(kind)
    *parents, key = data.draw(st.sampled_from(places(item)))
    for each in parents:
        holder = holder[each]
    holder[key] = data.draw(
        st.sampled_from([None, "", "x", "1e99", -1, 0.5, True, [], [None], ["x"], {}, {"a": None}])
    )

    try:
        prediction = predict_in(World(), item)
    except InputError:
        return
    assert json.dumps(as_tree(prediction, ""))
    assert as_text(prediction, "")
