"""Secrets are planted by each route, and are then in no output and no file. The cluster is in memory."""

import json
import shutil
import sys
from urllib.parse import urlsplit

import pytest
import yaml

from aliquot.deploy.apply.outline import PlanOutline
from aliquot.kube import kinds
from aliquot.launch.playbook import run_playbook
from aliquot.rehearsal.stacks import DeclaredStack
from aliquot.util.masking import MASK, remember
from tests import vault

IN_KUBECONFIG = "planted-in-the-kubeconfig"
DEVICE_CODE, LOGIN_VERSION = "WDJB-MJHT", "client.authentication.k8s.io/v1beta1"


def cli(site, *arguments):
    """Return the exit code and the output of the real command, which reads the vault in a process of its own."""
    result = site.run([sys.executable, "-m", "aliquot", *map(str, arguments)])
    assert "Traceback" not in result.output, result.output
    return result


@pytest.fixture
def planted(site, monkeypatch):
    """Return an installed cluster whose inventory has just gained the secrets."""
    site.install()
    monkeypatch.setenv("ANSIBLE_VAULT_PASSWORD_FILE", str(vault.plant(site.directory)))
    config = json.loads(site.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    cluster["server"] = f"http://me:{IN_KUBECONFIG}@{urlsplit(cluster['server']).netloc}"
    # A login plugin prints a device code, which the user must see, and a token, which nobody may.
    answer = json.dumps({"apiVersion": LOGIN_VERSION, "kind": "ExecCredential", "status": {"token": "t"}})
    script = f"echo 'Enter {DEVICE_CODE}, token={IN_KUBECONFIG}' >&2; echo '{answer}'"
    config["users"][0]["user"] = {
        "exec": {"apiVersion": LOGIN_VERSION, "command": "sh", "args": ["-c", script]}
    }
    site.kubeconfig.write_text(json.dumps(config))
    return site


@pytest.mark.slow
@pytest.mark.lasts(60)
def test_no_planted_secret_is_in_any_output_or_file(planted, tmp_path, monkeypatch):
    site, out, traces = planted, tmp_path / "out", {}
    (scratch := out / "tmp").mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("ANSIBLE_LOG_PATH", str(out / "ansible.log"))
    site.declare(allow={"enforcer_restart": "v0.1.9"})
    site.add_tenant("tenant", fraction="0.5")
    source = ["-i", site.inventory]
    one = [*source, "--cluster=lab"]

    traces["first plan"] = site.converge("site", "--check", "--diff").output
    site.remove(kinds.POD, "tenant", "default")
    traces["site.yml"] = site.converge("site", "--diff", "-vvv").output
    stored = site.helm("get", "values", "kai-scheduler", "-n", "kai-scheduler")
    stored += site.helm("get", "values", "gpu-fractioning", "-n", "gpu-fractioning")
    assert len(vault.leaks({"releases": stored})) == len(vault.ROUTES), "Helm gets each secret as it is"

    vault.plant(site.directory, generation=2)
    site.add_tenant("tenant", fraction="0.5")
    traces["new secrets"] = cli(site, "rollout", *source, "--check", "-v").output
    commands = {
        "validate": ["validate", *source, "--json"],
        "plan": ["plan", *one, f"--report-dir={out / 'plan'}"],
        "values": ["values", *source, "lab", "nightly"],
        "why": ["why", "default/tenant", *one, "-v", f"--save={out / 'why.json'}"],
        "conform": [
            "conform",
            *source,
            "--profile=read-only",
            "--check=stack.*",
            f"--report-dir={out}",
            "-v",
        ],
    }
    for name, command in commands.items():
        result = cli(site, *command)
        assert result.code != 2, result.output
        traces[name] = result.output

    shutil.rmtree(site.directory / "host_vars")
    kept = {"site": {"args": ["--verbose"]}}
    site.declare(kai_scheduler_values=kept)
    traces["secrets dropped"] = site.converge("site", "--check", "--diff").output

    for plan in ("first plan", "new secrets", "plan", "secrets dropped"):
        assert "site.referenced" in traces[plan]
        assert not [each for each in (1, 2) if str(vault.NUMBER + each) in traces[plan].split()]
    assert all(
        word in traces["first plan"]
        for word in ("readable-beside-secrets", "readable-through-a-template", "--port", "8443")
    )
    assert all(DEVICE_CODE in traces[name] for name in ("first plan", "conform"))
    files = {path: path.read_text() for path in out.rglob("*") if path.is_file()}
    assert {"ansible.log", "why.json", "suite.log", "report.json", "plan.md", "plan.json"} <= {
        path.name for path in files
    }
    traces |= files | {"record": json.dumps(site.cluster.list(kinds.CONFIG_MAP, "aliquot-system"))}
    assert vault.leaks(traces) == []
    assert [name for name, text in traces.items() if IN_KUBECONFIG in text] == []
    assert [
        path.name for path in files if path.name in ("suite.log", "why.json") and path.stat().st_mode & 0o77
    ] == []


@pytest.mark.slow
def test_a_rehearsals_site_yml_gets_the_secrets_from_no_file_and_masks_them(site, tmp_path):
    site.install()
    text = vault.secret("inline")
    values = {"site": {"note": text, "pin": 42, "on": True, "none": None, "raw": "{{ .Values.x }}\né"}}
    declared = yaml.safe_load(site.inventory.read_text())
    variables = declared["gpu_clusters"]["hosts"]["lab"] | {"aliquot_kai_scheduler_values": values}
    remember([text], [("site", "pin")])
    stack, log = DeclaredStack("lab", variables, site.directory), tmp_path / "site.log"
    log.touch(0o644)

    inventory = stack.write(tmp_path)
    with site.reconciling():
        done = run_playbook(
            inventory,
            ["lab"],
            "--diff",
            log=log,
            variables=stack.private_variables,
            environment=site.environment,
        )

    assert not done.hosts["lab"].failed, done.output
    stored = site.helm("get", "values", "kai-scheduler", "-n", "kai-scheduler", "--output=json")
    assert json.loads(stored)["site"] == values["site"]
    assert f'site.pin: "{MASK}"' in done.hosts["lab"].plan
    assert (
        vault.leaks({"inventory": inventory.read_text(), "log": log.read_text(), "output": done.output}) == []
    )
    assert log.stat().st_mode & 0o77 == 0


def test_the_registered_plan_holds_no_toleration_or_runtime_class_and_helm_still_gets_them(site):
    toleration, name = {"key": "team", "value": vault.secret("inline")}, vault.secret("joined")
    values = {"daemonsets": {"tolerations": [toleration]}, "operator": {"runtimeClass": name}}
    site.declare(gpu_operator_values=values)

    plan, result = site.preflight(with_charts=False)
    registered = json.dumps(result.outline.as_data())

    assert vault.leaks({"registered": registered}) == []
    wiring = PlanOutline.from_data(json.loads(registered)).wiring_for(site.spec())
    assert (wiring, wiring.runtime_class, wiring.tolerations[-1]) == (plan.wiring, name, toleration)


@pytest.mark.parametrize("values", [{}, {"site": {"password": "hunter2"}}])
def test_aliquot_values_says_so_when_it_prints_a_secret(user, values):
    inventory = user.inventory(platform="generic", kai_scheduler_values=values)
    code, out, err = user.run("values", "-i", inventory, "prod", "kai_scheduler")
    assert (code, "hunter2" in out, "in clear" in err, "hunter2" in err) == (
        0,
        bool(values),
        bool(values),
        False,
    )
