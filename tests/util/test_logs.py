"""`-v` shows each API request and Helm call, and never a secret."""

import json
import logging
import re
import sys

import pytest

from aliquot.helm.program import Helm, HelmError
from aliquot.kube import Cluster, RetryPolicy, UnreachableError, kinds
from aliquot.launch.playbook import run_playbook
from aliquot.util.logs import is_log_shown, show_log

SECRET = "hunter2-do-not-print"


@pytest.fixture
def lines():
    shown = []
    show_log(shown.append)
    yield shown
    show_log(None)


def without_times(lines):
    return [re.sub(r" in [0-9.]+ m?s$", " in TIME", line) for line in lines]


def edit_kubeconfig(memory, user):
    """Give the kubeconfig this user, and a password in the server's URL."""
    config = json.loads(memory.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    cluster["server"] = cluster["server"].replace("://", f"://me:{SECRET}@")
    config["users"][0]["user"] = user
    memory.kubeconfig.write_text(json.dumps(config))


def test_any_line_is_masked_and_only_the_last_writer_gets_it(lines):
    later = []
    show_log(later.append)
    logging.getLogger("aliquot.anything").debug("https://me:%s@example.com token=%s", SECRET, SECRET)
    assert (lines, later, is_log_shown()) == ([], ["https://********@example.com token=********"], True)
    show_log(None)
    assert not is_log_shown()


def test_a_request_is_logged_without_its_credentials_or_its_body(memory, lines):
    code = f"print({json.dumps({'status': {'token': SECRET}})!r})"
    edit_kubeconfig(memory, {"exec": {"command": sys.executable, "args": ["-c", code]}})
    metadata = {"name": "pull-secret", "namespace": "default"}

    with Cluster("lab", memory.kubeconfig) as cluster:
        cluster.get(kinds.SECRET, "pull-secret", "default")
        cluster.create(
            {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"a": SECRET}}
        )

    assert without_times(lines) == [
        f"running the exec plugin {sys.executable} of context lab",
        "GET /api/v1/namespaces/default/secrets/pull-secret -> 404 in TIME",
        "POST /api/v1/namespaces/default/secrets?fieldManager=aliquot -> 201 in TIME",
    ]


def test_a_request_with_no_answer_is_logged_and_its_error_has_no_password(new_memory_cluster, lines):
    with new_memory_cluster([]) as gone:
        edit_kubeconfig(gone, {"token": SECRET})
    with pytest.raises(UnreachableError) as failure:
        Cluster("lab", gone.kubeconfig, RetryPolicy(0.01)).read("/version")
    assert set(without_times(lines)) == {"GET /version -> no answer in TIME"}
    assert SECRET not in str(failure.value)


def test_a_helm_call_is_logged_without_its_values_or_its_output(memory, tmp_path, lines):
    program = tmp_path / "helm"
    program.write_text("#!/bin/sh\ntee /dev/stderr; exit 1\n")
    program.chmod(0o755)
    memory.declare(helm=str(program))
    spec = memory.spec()

    with pytest.raises(HelmError):
        Helm(spec).render(spec.components["kai_scheduler"], tmp_path, {"innocent": SECRET}, "v1.34.3")

    assert without_times(lines) == [
        f"helm template kai-scheduler {tmp_path} --namespace=kai-scheduler --kube-version=v1.34.3 --values=-",
        "helm template -> exit 1 in TIME",
    ]


@pytest.mark.usefixtures("lines")
@pytest.mark.parametrize(("before", "after"), [(["-v"], []), ([], ["--verbose"]), ([], [])])
def test_the_command_takes_the_flag_before_or_after_its_subcommand(memory, user, before, after):
    memory.add_crd(kinds.QUEUE)
    edit_kubeconfig(memory, {"token": SECRET})

    code, out, err = user.run(
        *before, "queues", "--context=lab", f"--kubeconfig={memory.kubeconfig}", "--json", *after
    )

    assert (code, "queues" in json.loads(out)) == (0, True)
    assert ("GET /apis/scheduling.run.ai/v2/queues?limit=500 -> 200" in err) is bool(before or after)
    assert SECRET not in err


@pytest.mark.lasts(10)
def test_a_verbose_playbook_shows_requests_and_helm_calls_and_no_secret(memory, tmp_path):
    edit_kubeconfig(memory, {"token": SECRET})
    memory.declare(kai_scheduler_values={"global": {"registryPassword": SECRET}})
    environment = {"ANSIBLE_HOME": str(tmp_path / "ansible")}

    done = run_playbook(memory.inventory, ["lab"], "--check", "-v", environment=environment)

    assert "<lab> GET /version -> 200" in done.output
    assert "<lab> helm template kai-scheduler" in done.output
    assert SECRET not in done.output
