"""`aliquot plan`: the plan as text, Markdown and JSON."""

import json

import pytest
import yaml
from markdown_it import MarkdownIt

from aliquot.cli import main
from aliquot.util.masking import remember
from tests.naming import names


@pytest.fixture
def plan(site, tmp_path, capsys):
    """Return a function that runs the command, and gives its exit code, first cluster, page and printed text."""

    def run(*flags):
        folder = tmp_path / "ticket"
        with site.writing_nothing():
            code = main(["plan", "-i", str(site.inventory), f"--report-dir={folder}", *flags])
        (cluster,) = json.loads((folder / "plan.json").read_text())["clusters"]
        return code, cluster, (folder / "plan.md").read_text(), capsys.readouterr().out

    return run


def test_an_upgrade_is_saved_with_its_disruption_and_the_consent_that_it_needs(site, plan):
    site.install().add_tenant("notebook")
    site.declare(pins="2026-12")

    code, cluster, page, text = plan()

    assert (code, cluster["status"]) == (1, "needs_consent")
    operator, *others = cluster["steps"]
    assert (operator["action"], operator["installed"], operator["pinned"]) == (
        "upgrade",
        "v26.7.2",
        "v26.7.3",
    )
    assert operator["values"] == [
        {"path": ["driver", "version"], "before": "615.71.09", "after": "620.70.06"}
    ]
    assert {each["action"] for each in others} == {"keep"}
    assert [each["id"] for each in cluster["findings"]] == ["upgrade-hazard"]
    (restart,) = cluster["disruptions"]
    for shown in (page, text):
        assert all(each in shown for each in (restart["consent"], "default/notebook", "upgrade-hazard"))

    site.declare(pins="2026-12", allow=yaml.safe_load(restart["consent"])["aliquot_allow"])
    code, cluster, _, _ = plan("--role=tenancy")
    assert (code, cluster["status"], cluster["roles"]) == (0, "unchanged", ["tenancy"])
    code, cluster, _, printed = plan("--json")
    assert (code, cluster["status"], json.loads(printed)["clusters"]) == (0, "ready", [cluster])


def test_a_refused_plan_is_shown_whole_and_holds_no_secret_and_no_markup(site, plan):
    remember(["from-the-vault-7"])
    env = [{"name": "PROXY", "value": "http://me:hunter2@proxy"}]
    labels = {"note": "```\n# <b>Heading</b>", "plain": "from-the-vault-7"}
    values = {
        "gfd": {"enabled": False, "env": env, "args": ["--password", "hunter2"]},
        "daemonsets": {"labels": labels},
    }
    site.declare(gpu_operator_values=values, waive={"second-nfd": "<img src=x> [a](b) @ops\n# Heading"})

    code, cluster, page, text = plan()

    assert (code, cluster["status"], cluster["steps"][0]["action"]) == (1, "refused", "install")
    assert [each["id"] for each in cluster["findings"] if each["level"] == "blocker"] == ["gpu-memory-label"]
    for shown in (json.dumps(cluster), page, text):
        assert "gpu-memory-label" in shown
        assert not any(secret in shown for secret in ("hunter2", "from-the-vault-7"))
    html = MarkdownIt("commonmark").enable("table").render(page)
    assert (html.count("<h1>"), html.count("<table>")) == (1, 1)
    assert not any(tag in html for tag in ("<img", "<b>", "<a ", "@ops"))


def test_missing_permissions_only_warn(site, plan):
    site.grant_only(["get", "list"])
    code, cluster, _, _ = plan("--markdown")
    assert (code, cluster["status"]) == (0, "ready")
    assert {each["level"] for each in cluster["findings"] if each["id"] == "permissions"} == {"warning"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"context": "nowhere"}, (10, "unknown")),
        ({"cluster_uid": "11111111-2222-3333-4444-555555555555"}, (1, "refused")),
    ],
)
def test_a_cluster_without_a_plan_never_reads_as_unchanged(site, plan, variables, expected):
    site.declare(**variables)
    code, cluster, page, _ = plan()
    assert (code, cluster["status"], cluster["steps"]) == (*expected, [])
    assert cluster["error"] in page


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--role=tenacy"], "tenancy"),
        (["--json", "--markdown"], "--markdown"),
        (["--cluster=prd"], "prd"),
        (["--report-dir=/dev/null/x"], "/dev/null/x"),
    ],
)
def test_bad_usage_is_named(user, flags, named):
    code, out, err = user.run("plan", "-i", user.inventory(), *flags)
    assert (code, out, names(err, named)) == (2, "", True)
