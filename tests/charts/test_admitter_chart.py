"""The admitter's part of the chart gpu-conformance, and its alerts, offline."""

import base64
import json
import shutil
import subprocess

import pytest
import yaml

from aliquot.cli.arguments import parser
from aliquot.cluster.node_admission import CONDITION, taint
from aliquot.cluster.proofs.store import SHARDS
from aliquot.helm.manifests import parse_manifests
from aliquot.model import schema
from aliquot.nodes.nominations import POD_CONDITION
from aliquot.util import objects
from aliquot.util.merge import merge
from aliquot_lab import binaries
from tests.reports.support import promtool
from tests.reports.test_nightly_files import CHART
from tests.suite.test_chart import helm, one_of

ADMITTER, SUITE, HOME = "aliquot-admitter", "aliquot-conformance", "aliquot-system"
RULES = CHART / "files/admission-alerts.yml"
VARIABLES = {"aliquot_pins": "2026-11", "aliquot_node_admission": True}
VALUES = {
    "sharingMode": "NvFractions",
    "nightly": {"cluster": "prod", "image": "example.com/aliquot:1", "variables": VARIABLES},
    "admission": {"enabled": True},
}
QUARANTINING = {"enabled": True, "quarantine": {"enabled": True}}


def render(version="v1.34.0", **changes):
    return helm("template", "--kube-version", version, merge(VALUES, changes))


def of_kind(rendered, *kinds):
    return [each for each in parse_manifests(rendered) if each["kind"] in kinds]


def node_writes(rendered):
    """Return each subject's name with each resource of nodes on which it has more than reading rights."""
    roles = {objects.name(role): role["rules"] for role in of_kind(rendered, "ClusterRole")}
    return {
        (subject["name"], resource)
        for binding in of_kind(rendered, "ClusterRoleBinding")
        for subject in binding["subjects"]
        for rule in roles[binding["roleRef"]["name"]]
        for resource in rule["resources"]
        if resource.startswith("nodes") and set(rule["verbs"]) - {"get", "list", "watch"}
    }


def test_the_pod_runs_the_watch_with_its_own_values_or_else_the_nightly_ones():
    options = {"image": "example.com/other:2", "parallel": 3, "waits": {"start": 600}, "conditionOnly": True}
    values = {"admission": options | {"serviceMonitor": {"enabled": True, "labels": {"release": "a"}}}}
    helm("lint", "--strict", "--kube-version=v1.34.0", merge(VALUES, values))

    rendered = render(**values)

    template = one_of(rendered, "Deployment", ADMITTER, HOME)["spec"]["template"]
    (container,) = template["spec"]["containers"]
    given = parser().parse_args(container["args"])
    assert (given.module, given.watch, given.cluster, given.parallel) == ("nodes_admit", True, "prod", 3)
    assert (given.wait, given.condition_only, container["image"]) == (["start=600"], True, options["image"])
    secret = one_of(rendered, "Secret", template["spec"]["volumes"][0]["secret"]["secretName"], HOME)
    variables = json.loads(base64.b64decode(secret["data"][given.variables.name]))
    assert variables == VARIABLES | {"aliquot_sharing_mode": "NvFractions"}
    (port,), (service,) = container["ports"], of_kind(rendered, "Service")
    monitor = one_of(rendered, "ServiceMonitor", ADMITTER, HOME)["spec"]
    assert given.listen == f":{port['containerPort']}"
    assert objects.matches(template, service["spec"]["selector"])
    assert objects.selects(monitor["selector"], service)
    assert [(each["name"], each["targetPort"]) for each in service["spec"]["ports"]] == [
        (monitor["endpoints"][0]["port"], port["name"])
    ]
    assert tuple(one_of(rendered, "Role", ADMITTER, HOME)["rules"][0]["resourceNames"]) == SHARDS


def test_the_policy_and_the_pod_follow_the_inventorys_taint():
    default = schema.defaults("inventory")["aliquot_node_admission_taint"]
    templates = []
    for key, variables in (
        (default, {}),
        ("example.com/new", {"aliquot_node_admission_taint": "example.com/new"}),
    ):
        rendered = render(nightly={"variables": variables})

        policy = one_of(rendered, "ValidatingAdmissionPolicy", f"{SUITE}-nodes")["spec"]
        constants = {each["name"]: each["expression"] for each in policy["variables"]}
        assert (constants["taint"], constants["condition"]) == (json.dumps(key), json.dumps(CONDITION))
        assert policy["failurePolicy"] == "Fail"
        templates.append(one_of(rendered, "Deployment", ADMITTER, HOME)["spec"]["template"])
        assert objects.tolerates(templates[-1]["spec"]["tolerations"], taint(key))
    assert objects.annotations(templates[0]) != objects.annotations(templates[1])


@pytest.mark.parametrize(
    ("values", "writes"),
    [
        ({"admission": {"enabled": False}, "nightly": {"enabled": True}}, set()),
        ({"admission": {"enabled": False}, "nightly": QUARANTINING | {"enabled": False}}, set()),
        ({"nightly": {"enabled": True}}, {(ADMITTER, "nodes"), (ADMITTER, "nodes/status")}),
        (
            {"admission": {"conditionOnly": True}, "nightly": QUARANTINING},
            {(ADMITTER, "nodes/status"), (SUITE, "nodes"), (SUITE, "nodes/status")},
        ),
    ],
    ids=["off", "no-cron-job", "admitter", "condition-only-and-quarantine"],
)
def test_only_what_is_turned_on_may_write_a_node_and_only_under_the_policy(values, writes):
    rendered = render(subjects=[{"kind": "User", "name": "auditor"}], **values)

    assert node_writes(rendered) == writes
    assert bool(one_of(rendered, "ValidatingAdmissionPolicyBinding", f"{SUITE}-nodes")) is bool(writes)


@pytest.mark.parametrize("mode", ["HamiCore", "NvFractions"])
def test_the_admitter_reads_a_tenants_limit_where_the_suite_does(mode):
    """A tenant whose limit cannot be read counts as uncapped, and no proof is made on its card."""
    any_config_map = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    rendered = render(sharingMode=mode)

    may_read = [
        any_config_map in one_of(rendered, "ClusterRole", name)["rules"] for name in (SUITE, ADMITTER)
    ]

    assert may_read == [mode == "HamiCore"] * 2


@pytest.mark.parametrize(
    ("wanted", "has_api", "granted"),
    [
        ("auto", False, False),
        ("auto", True, True),
        (True, False, True),
        (False, True, False),
        (None, True, True),
    ],
)
def test_the_right_to_nominate_a_pod_comes_with_karpenter_and_with_its_policy(wanted, has_api, granted):
    apis = ["--api-versions=karpenter.sh/v1"] * has_api
    values = VALUES | {"admission": {"enabled": True, "karpenter": wanted}}
    rendered = helm("template", "--kube-version=v1.34.0", *apis, values)

    found = of_kind(rendered, "ClusterRole", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
    assert sum(objects.name(each) == f"{SUITE}-nominations" for each in found) == 3 * granted
    assert ("pods/status" in rendered, POD_CONDITION in rendered) == (granted, granted)


def test_the_cron_job_gets_the_share_that_it_may_close():
    (job,) = of_kind(render(nightly=merge(QUARANTINING, {"quarantine": {"maxPercent": 10}})), "CronJob")
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    assert parser().parse_args(container["args"]).quarantine == 10


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"version": "v1.29.9-eks-1"}, "Kubernetes 1.30"),
        ({"version": "v1.29.9", "admission": {"enabled": False}, "nightly": QUARANTINING}, "Kubernetes 1.30"),
        ({"nightly": {"image": ""}}, "admission.image is required"),
        ({"nightly": {"cluster": ""}}, "admission.cluster is required"),
        (
            {"admission": {"variables": {"aliquot_node_admission": True}}},
            "admission.variables needs aliquot_pins",
        ),
        ({"nightly": {"variables": {"aliquot_node_admission": "false"}}}, "needs aliquot_node_admission"),
        (
            {
                "admission": {"variables": VARIABLES | {"aliquot_node_admission_taint": "a.io/b"}},
                "nightly": QUARANTINING,
            },
            "different admission taints",
        ),
        ({"nightly": QUARANTINING | {"profile": "read-only"}}, "read-only"),
        ({"nightly": {"quarantine": {"maxPercent": 100}}}, "maxPercent"),
        ({"admission": {"paralel": 2}}, "paralel"),
    ],
)
def test_values_that_could_not_work_are_refused(values, complaint):
    with pytest.raises(AssertionError, match=complaint):
        render(**values)


def test_an_upgrade_that_reuses_the_released_values_turns_nothing_on(tmp_path):
    """With --reuse-values, Helm renders the new templates with the old chart's defaults."""
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    del defaults["admission"], defaults["nightly"]["quarantine"]
    chart = shutil.copytree(CHART, tmp_path / "chart")
    values = {
        "sharingMode": "HamiCore",
        "nightly": VALUES["nightly"] | {"enabled": True},
        "alerts": {"enabled": True},
    }
    (chart / "values.yaml").write_text(yaml.safe_dump(merge(defaults, values)))

    rendered = subprocess.check_output([binaries.helm(), "template", chart], text=True)

    assert (node_writes(rendered), len(of_kind(rendered, "CronJob", "Deployment"))) == (set(), 1)


def test_the_prometheus_rule_has_the_admitters_rules_too():
    (rule,) = of_kind(render(alerts={"enabled": True}), "PrometheusRule")
    assert rule["spec"]["groups"][1:] == yaml.safe_load(RULES.read_text())["groups"]
    assert "4 rules found" in promtool("check", "rules", RULES)
