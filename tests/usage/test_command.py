"""The command's formats, its exit codes, and what it does with a login for Prometheus."""

import base64
import csv
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from aliquot.usage import tables
from tests.usage.support import as_fleet, assert_adds_up, busy_world, usage_of

SECRET = "s3cr3t/Value"
IN_A_URL = "s3cr3t%2FValue"


@pytest.fixture
def run(user, memory):
    memory.install().add_tenant("trainer", fraction="0.5")
    return lambda *options: user.run("usage", "-i", str(memory.inventory), *options)


@pytest.fixture
def server():
    """Return a server on loopback that keeps each request, and gives what `answer` makes of it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            found.requests.append((self.path, self.headers))
            status, body = found.answer(f"{self.path} {self.headers['Authorization']} {SECRET}")
            self.send_response(status)
            self.send_header("Location", "/login")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as found:
        found.requests, found.address = [], f"127.0.0.1:{found.server_port}"
        threading.Thread(target=found.serve_forever, args=(0.01,), daemon=True).start()
        yield found
        found.shutdown()


def test_every_format_says_why_use_is_missing_and_nothing_is_written(run, memory, tmp_path):
    with memory.writing_nothing():
        code, out, _ = run("--json", f"--html={tmp_path / 'new/usage.html'}")
    assert_adds_up(usage := json.loads(out))
    (cluster,) = usage["clusters"]
    assert (code, cluster["totals"]["booked_mib"], cluster["totals"]["used_mib"]) == (10, 20480, None)
    message = next(note["message"] for note in cluster["notes"] if note["is_problem"])
    assert message in run()[1]
    _, rows, said = run("--csv")
    assert message in said
    assert [(row["name"], row["used_mib"]) for row in csv.DictReader(rows.splitlines())] == [("trainer", "")]
    assert "default/trainer" in (tmp_path / "new/usage.html").read_text()


def test_a_cluster_that_cannot_be_read_does_not_hide_the_others(run, memory, user):
    tree = yaml.safe_load(memory.inventory.read_text())
    hosts = tree["gpu_clusters"]["hosts"]
    hosts["mistaken"] = hosts["lab"] | {"aliquot_cluster_uid": "00000000-0000-4000-8000-000000000000"}
    inventory = str(user.folder / user.file("fleet.yml", tree))
    code, out, _ = user.run("usage", "-i", inventory, "--json")
    assert_adds_up(usage := json.loads(out))
    assert (code, [each["totals"]["booked_mib"] for each in usage["clusters"]]) == (10, [20480, None])
    assert "1 of 2 clusters" in user.run("usage", "-i", inventory, f"--html={user.folder / 'page.html'}")[1]
    assert len(json.loads(user.run("usage", "-i", inventory, "--json", "--cluster=lab")[1])["clusters"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("options", "cards"), [([], 2), (["--no-usage"], 0)])
def test_the_report_of_a_run_draws_the_cards(run, memory, user, options, cards):
    reports = user.folder / "reports"
    user.run(
        "conform", "-i", str(memory.inventory), "--profile=read-only", f"--report-dir={reports}", *options
    )
    assert (reports / "index.html").read_text().count('class="bar"') == cards


@pytest.mark.parametrize("by", ["card", "queue", "namespace", "pod"])
def test_the_table_and_the_csv_have_a_row_for_each(by):
    usage = as_fleet(cluster := usage_of(busy_world()))
    heading, *lines = tables.as_text(usage, by).split("\n\n")[1].splitlines()
    rows = list(csv.DictReader(tables.as_csv(usage, by).splitlines(), quoting=csv.QUOTE_NONNUMERIC))
    figures = [row["used_mib"] for row in cluster[f"{by}s"]]
    assert [row["used_mib"] for row in rows] == figures
    assert [line.split()[heading.split().index("USED")] for line in lines] == [f"{mib:,}" for mib in figures]


@pytest.mark.parametrize(
    "name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", 'a,"b"\n=1', "007", "\x1b[2J"]
)
def test_text_stays_text(name):
    usage = as_fleet(usage_of(busy_world()) | {"cluster": name})
    _, *rows = csv.reader(tables.as_csv(usage, "queue").splitlines(), quoting=csv.QUOTE_NONNUMERIC)
    assert [len(row) for row in rows] == [6, 6]
    assert rows[0][0][0] not in "=+-@\t\r"
    assert "\x1b" not in tables.as_text(usage, "queue") + tables.as_csv(usage, "queue")


@pytest.mark.parametrize(
    "options",
    [
        "--window=1d",
        "--by=workload",
        "--json --csv",
        "--timeout=nan",
        "--prometheus",
        "--prometheus=prometheus:9090",
        "--prometheus=file:///etc/hosts",
        f"--prometheus=http://me:{SECRET}@127.0.0.1:1",
        "--prometheus=http://me:1/s3cr3t@127.0.0.1:1",
        "--prometheus=http://127.0.0.1:1 --window=week",
        "--prometheus=http://127.0.0.1:1 --window=0s",
        "--prometheus=http://127.0.0.1:1 --headroom=-5",
        "--prometheus=http://127.0.0.1:1 --prometheus-label=cluster=~a.*",
    ],
)
def test_bad_options_are_refused_before_anything_is_read(user, options):
    code, out, err = user.run("usage", "-i", "no-such-inventory.yml", *options.split())
    assert (code, out, "s3cr3t" in err, "no-such-inventory" in err) == (2, "", False, False)


@pytest.mark.parametrize(
    "answer",
    [
        lambda request: (401, json.dumps({"error": f"refused {request}"})),
        lambda request: (302, request),
        lambda request: (200, f"<html>{request}"),
        lambda request: (200, json.dumps({"warnings": [request], "data": {"result": []}})),
    ],
    ids=["refused", "redirected", "a page", "partial"],
)
@pytest.mark.parametrize("place", ["option", "variable", "query", "token"])
def test_the_login_reaches_prometheus_and_no_output(run, server, monkeypatch, tmp_path, answer, place):
    server.answer, basic = answer, base64.b64encode(f"me:{SECRET}".encode()).decode()
    login = f"me:{IN_A_URL}@" * (place in ("option", "variable"))
    url = f"http://{login}{server.address}/{{cluster}}/" + f"?key={IN_A_URL}" * (place == "query")
    monkeypatch.setenv("ALIQUOT_PROMETHEUS", url)
    monkeypatch.setenv("ALIQUOT_PROMETHEUS_TOKEN", SECRET * (place == "token"))
    monkeypatch.setenv("ALIQUOT_PROMETHEUS_TENANT", "gpus-{cluster}")

    code, out, err = run(
        "-v", "--json", f"--html={tmp_path / 'page'}", "--prometheus", *[url] * (place == "option")
    )

    ((path, headers),) = server.requests
    assert path == "/lab/api/v1/query" + f"?key={IN_A_URL}" * (place == "query")
    assert headers["Authorization"] == {"query": None, "token": f"Bearer {SECRET}"}.get(
        place, f"Basic {basic}"
    )
    assert headers["X-Scope-OrgID"] == "gpus-lab"
    assert (code, json.loads(out)["clusters"][0]["notes"][0]["cause"]) == (10, "not_queried")
    assert not any(secret in out + err + (tmp_path / "page").read_text() for secret in ("s3cr3t", basic))


def test_a_port_forward_is_not_sent_through_the_proxy(run, server, monkeypatch):
    server.answer = lambda _: (200, json.dumps({"data": {"result": []}}))
    monkeypatch.setenv("http_proxy", f"http://{server.address}")
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    run("--prometheus", f"http://{server.address}")
    assert {path for path, _ in server.requests} == {"/api/v1/query"}
