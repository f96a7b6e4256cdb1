"""`aliquot conform` and conformance.yml on clusters that never answer."""

import base64
import json
import os
import pty
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.request import urlopen

import pytest
import yaml

from aliquot.cli import main
from aliquot.deploy import processes
from aliquot.errors import ClusterError
from aliquot.launch.playbook import run_playbook
from aliquot.reports import folder
from aliquot.reports.pushgateway import VARIABLE, Pushgateway
from aliquot.resources import PLAYBOOKS
from tests.lab.driver import eventually
from tests.reports.support import CAP, conform_command, published, report, validate
from tests.rig.keeper import children


@pytest.fixture
def server():
    """An API server that accepts and then says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        yield listener


@pytest.fixture
def inventory(tmp_path, server):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.getsockname()[1]}"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "users": [{"name": "u", "user": {"token": "planted-token"}}],
    }
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    shared = {
        "aliquot_kubeconfig": "kubeconfig",
        "aliquot_pins": "2026-11",
        "aliquot_sharing_mode": "Disabled",
    }
    hosts = {"silent": {"aliquot_context": "c"}, "typo": {"aliquot_context": "c", "aliquot_pnis": "x"}}
    (path := tmp_path / "hosts.yml").write_text(
        yaml.safe_dump({"gpu_clusters": {"hosts": hosts, "vars": shared}})
    )
    return str(path)


def problems(reports):
    fleet = json.loads((reports / "fleet.json").read_text())
    validate("fleet", fleet)
    return {each["cluster"]: " ".join(each["report"]["problems"]) for each in fleet["clusters"]}


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("--check=memory.past-shar", "Did you mean memory.past-share"),
        ("--skip=memory.past-shar=busy", "Did you mean memory.past-share"),
        ("--skip=memory.fork,memory.exec", "each id by itself"),
        ("--skip=memory.fork=", "ID=REASON"),
        ("--opt-in=all", "choose from pending"),
        ("--wait=start", "write NAME=SECONDS"),
        ("--forks=0", "above 0"),
        ("--timeout=nan", "above 0"),
        ("--limit=", "--limit is empty"),
        ("--limit=nothing", "no cluster"),
        ("--cluster=silnet", "Did you mean silent"),
        ("--pushgateway=file:///tmp/x", "expected a URL"),
        ("--pushgateway=http://me:planted@127.0.0.1", VARIABLE),
    ],
)
def test_bad_usage_starts_nothing_and_keeps_the_last_report(inventory, tmp_path, capsys, option, complaint):
    published(tmp_path, report())
    assert main(["conform", "-i", inventory, f"--report-dir={tmp_path}", option]) == 2
    said = capsys.readouterr().err
    assert (complaint in said, "planted" in said, (tmp_path / "index.html").exists()) == (True, False, True)


def test_two_runs_do_not_share_a_folder(inventory, tmp_path, capsys):
    with folder.claimed(tmp_path):
        assert main(["conform", "-i", inventory, f"--report-dir={tmp_path}"]) == 2
    assert "another run is writing" in capsys.readouterr().err


def test_a_cluster_that_hangs_is_stopped(inventory, tmp_path):
    assert (
        main(["conform", "-i", inventory, f"--report-dir={tmp_path}", "--limit=silent", "--timeout=0.1"])
        == 10
    )
    assert "stopped after 0.1 s" in problems(tmp_path)["silent"]


def test_a_cancelled_run_still_reports_and_a_terminal_gets_a_live_table(inventory, tmp_path, server):
    screen, terminal = pty.openpty()
    command = conform_command(inventory, tmp_path, "--forks=1", "--json")
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        while b"connecting" not in shown:
            shown += os.read(screen, 4096)
        threading.Thread(target=lambda: (server.accept(), process.terminate())).start()
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 10
    assert problems(tmp_path) == {
        "silent": "the run was interrupted",
        "typo": "the run was interrupted before this cluster's turn",
    }
    assert all(text in shown for text in (b"\x1b[2K", b"waiting", b"incomplete"))


def test_a_killed_run_leaves_no_verdict_and_no_suite(inventory, tmp_path, server):
    published(tmp_path, report())
    with (
        subprocess.Popen(conform_command(inventory, tmp_path, "--cluster=silent")) as process,
        server.accept()[0],
    ):
        (suite,) = map(processes.identify, children(process.pid))
        process.send_signal(signal.SIGKILL)
        process.wait()
        eventually(lambda: processes.is_known_dead(suite))
    assert not any((tmp_path / name).exists() for name in folder.OUTPUTS)
    assert json.loads((tmp_path / "silent/report.json").read_text())["problems"] == [
        "the run was interrupted"
    ]


@pytest.mark.lasts(20)
def test_the_playbook_heeds_extra_variables_and_writes_nothing_in_check_mode(inventory, tmp_path):
    (tmp_path / "host_vars").mkdir()
    (tmp_path / "host_vars/unwritable.yml").write_text(f"aliquot_report_dir: {inventory}/below-a-file")
    (tmp_path / "more.yml").write_text("gpu_clusters: {hosts: {unwritable: }}")

    def play(*flags):
        return run_playbook(
            Path(inventory),
            ["silent", "typo", "unwritable"],
            f"--inventory={tmp_path / 'more.yml'}",
            *flags,
            playbook=PLAYBOOKS / "conformance.yml",
            environment={"ANSIBLE_HOME": str(tmp_path / "ansible")},
        )

    checked = play("--check")
    assert (checked.exit_code, "Nothing was tested" in checked.output) == (0, True)
    assert not (tmp_path / "reports").exists()

    done = play("-e", "aliquot_context=from-the-command-line aliquot_conformance_profile=smoke")
    assert (done.exit_code, [host.failed for host in done.hosts.values()]) == (2, [True] * 3), done.output
    assert "All 3 clusters are incomplete" in done.output
    found = problems(tmp_path / "reports")
    assert "no context named from-the-command-line" in found["silent"]
    assert "Did you mean aliquot_pins" in found["typo"]
    assert "its Ansible task failed" in found["unwritable"]
    assert "--cluster=silent --profile=smoke" in (tmp_path / "reports/summary.md").read_text()


def test_a_push_carries_the_login_and_its_failure_does_not(tmp_path, monkeypatch):
    logins = []

    class Refusing(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            logins.append(base64.b64decode(self.headers["Authorization"].split()[1]))
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Refusing) as gateway:
        threading.Thread(target=gateway.handle_request).start()
        monkeypatch.setenv(VARIABLE, f"http://me:planted%2F@127.0.0.1:{gateway.server_port}/")
        with pytest.raises(ClusterError, match=r"prod: cannot push .* HTTP 401") as refusal:
            Pushgateway.named(None).push(published(tmp_path, report())["clusters"][0])
    assert (logins, "planted" in str(refusal.value)) == ([b"me:planted/"], False)


def test_a_real_pushgateway_drops_a_failure_that_was_mended(tmp_path, server):
    if not (program := shutil.which("prometheus-pushgateway")):
        pytest.skip("prometheus-pushgateway is not on PATH; Debian has it in the package of that name")
    address = f"127.0.0.1:{server.getsockname()[1]}"
    server.close()

    def served():
        with suppress(OSError), urlopen(f"http://{address}/metrics") as answer:
            return answer.read().decode()

    def push(*reports):
        for cluster in published(tmp_path, *reports)["clusters"]:
            Pushgateway(f"http://{address}").push(cluster)
        return [
            line for line in served().splitlines() if line.startswith("aliquot_conformance_check_failing")
        ]

    with subprocess.Popen([program, f"--web.listen-address={address}", "--persistence.file="]) as gateway:
        try:
            eventually(served)
            assert len(push(report("eu/prod", "failed"), report("us", "failed"))) == 2
            (left,) = push(report("us", day=2))
            assert f'check="{CAP}",cluster="eu/prod"' in left
        finally:
            gateway.terminate()
