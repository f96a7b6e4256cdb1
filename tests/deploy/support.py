"""A cluster as a platform engineer uses it: an inventory, the playbooks and the suite."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import yaml

from aliquot.deploy.apply.run import DeployRun
from aliquot.deploy.lock import Lock
from aliquot.deploy.preflight.engine import PreflightError
from aliquot.helm.chart_cache import ChartCache
from aliquot.inventory.loader import load_spec
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.finding import Level
from aliquot.resources import CONFORMANCE, PLAYBOOKS, ROOT
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab import lifecycle
from tests.deploy import in_process
from tests.forked import ForkedPytest
from tests.lab.driver import eventually
from tests.memory_cluster import MemoryCluster, charts

USER = "lab-admin"
QUEUES = [
    {"name": "science", "gpu": {"quota": 2}},
    {
        "name": "vision",
        "parent": "science",
        "namespaces": ["vision"],
        "gpu": {"quota": 1.5},
        "cpu": {"limit": 16},
    },
]


@dataclass
class Result:
    code: int
    output: str

    @property
    def text(self):
        """The output on one line, since Ansible folds long messages."""
        return " ".join(self.output.split())

    @property
    def changed(self):
        return int(re.findall(r"changed=(\d+)", self.output)[-1])


class Deployer:
    """The ways to run aliquot on the declared inventory, for a lab and for an in-memory cluster alike."""

    def command(self, playbook, *flags, inventory=None):
        path = PLAYBOOKS / f"{playbook}.yml" if isinstance(playbook, str) else playbook
        inventory = inventory or self.inventory
        return [sys.executable, "-m", "ansible", "playbook", "-i", str(inventory), str(path), *flags]

    @property
    def environment(self):
        return os.environ | {
            "ANSIBLE_HOME": str(self.directory / "ansible"),
            "ANSIBLE_NOCOLOR": "1",
            "LC_ALL": "C.UTF-8",
        }

    def run(self, command):
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=self.environment,
            timeout=900,
        )
        return Result(done.returncode, done.stdout)

    def play(self, playbook="site", *flags):
        return self.run(self.command(playbook, *flags))

    def converge(self, playbook="site", *flags):
        result = self.play(playbook, *flags)
        assert result.code == 0, result.output[-3000:]
        return result

    def refused(self, playbook="site", *flags):
        """Run a playbook that must fail, and must write nothing."""
        with self.writing_nothing():
            result = self.play(playbook, *flags)
        assert result.code != 0, result.output
        assert "Traceback" not in result.output
        return result.text

    def deploy(self, playbook="site", *, check_mode=False, roles=None):
        """Run a playbook's tasks, or only these roles', in this process. A failed task raises its error."""
        return in_process.play(self._deploy_run(check_mode), playbook, roles)

    def preflight(self, *, check_mode=False, with_charts=True):
        """Return the plan and the result of preflight, which must write nothing, or raise its refusal."""
        with self.writing_nothing():
            return self._deploy_run(check_mode).preflight(with_charts=with_charts)

    def findings(self, *, check_mode=False, with_charts=False):
        """Return all that preflight finds, whether or not it refuses."""
        try:
            findings = self.preflight(check_mode=check_mode, with_charts=with_charts)[1].findings
        except PreflightError as refusal:
            return refusal.findings
        assert not any(each.level is Level.BLOCKER for each in findings)
        return findings

    def blockers(self, **options):
        """Return the ids of the findings that stop a run."""
        return sorted(each.id for each in self.findings(**options) if each.level is Level.BLOCKER)

    def finding(self, rule_id, **options):
        """Return the one finding of a rule."""
        (found,) = (each for each in self.findings(**options) if each.id == rule_id)
        return found

    def consent_needed(self):
        """Return the entries of `aliquot_allow` that preflight tells the user to add, by key."""
        blockers = [each for each in self.findings() if each.level is Level.BLOCKER]
        lines = [re.search(r"aliquot_allow: (\{.*?\})", each.next_step) for each in blockers]
        assert all(lines), f"consent would not lift {blockers}"
        needed = {}
        for line in lines:
            for key, value in yaml.safe_load(line[1]).items():
                needed[key] = needed[key] + value if key in needed else value
        return needed

    def deploy_with_consent(self, **variables):
        """Bring the cluster to these variables, from any state and whatever that disrupts."""
        self.declare(**variables)
        self.declare(**variables, allow=self.consent_needed())
        self.deploy()
        self.declare(**variables)

    def has_work(self):
        return self.preflight(with_charts=False)[0].has_work

    def releases(self):
        return {
            each["name"]: each for each in json.loads(self.helm("list", "--all-namespaces", "--output=json"))
        }

    def revisions(self):
        return {name: int(release["revision"]) for name, release in self.releases().items()}

    def pod(self, name):
        return self.cluster.get(kinds.POD, name, "default")

    def pod_uids(self, namespace, prefix):
        pods = self.cluster.list(kinds.POD, namespace)
        return {pod["metadata"]["uid"] for pod in pods if objects.name(pod).startswith(prefix)}

    def _deploy_run(self, check_mode):
        spec = load_spec(self.inventory, self.host)
        cache = ChartCache(self._chart_folder())
        return DeployRun(spec, self.cluster, Lock(self.cluster, "test"), check_mode, print, cache)

    def _chart_folder(self):
        """Return an empty folder, as each real run has."""
        return Path(mkdtemp(prefix="charts-", dir=self.directory))


class MemorySite(MemoryCluster, Deployer):
    """An in-memory cluster, whose controllers run for as long as a playbook does."""

    def run(self, command):
        with self.reconciling():
            return super().run(command)

    def deploy(self, *arguments, **options):
        with self.reconciling():
            return super().deploy(*arguments, **options)

    def _chart_folder(self):
        """Return one folder for the whole process, unless the test is about the registry."""
        is_usual = not {"registry", "registry_ca_file"} & self.variables.keys()
        return charts.folder() / "pulled" if is_usual else super()._chart_folder()


class Site(Deployer):
    """A lab, with an inventory of its own."""

    def __init__(self, lab):
        self.lab, self.directory = lab, lab.directory
        self.base = yaml.safe_load(lab.inventory.read_text())["gpu_clusters"]["hosts"]["lab"]
        self.inventory = lab.directory / "test-inventory.yml"
        self.cluster = Cluster("lab", lab.kubeconfig)
        self.declare()

    def declare(self, host="lab", **variables):
        """Write the inventory: the lab's own variables and these, named without their prefix."""
        self.host = host
        settings = (
            self.base
            | {"aliquot_timeout": 120}
            | {f"aliquot_{key}": value for key, value in variables.items()}
        )
        self.inventory.write_text(yaml.safe_dump({"gpu_clusters": {"hosts": {host: settings}}}))

    def conform(self, *flags):
        folder = self.lab.directory / "report"
        options = [
            f"--ansible-inventory={self.inventory}",
            f"--cluster={self.host}",
            f"--report-dir={folder}",
        ]
        with ForkedPytest([str(CONFORMANCE), *options, "--profile=smoke", *flags], cwd=ROOT) as suite:
            output, _ = suite.communicate(timeout=900)
        assert suite.returncode == 0, output
        return json.loads((folder / "report.json").read_text())

    def writes_since(self, offset):
        """What the kubeconfig's user has stored, by the API server's audit log."""
        with self.lab.audit_log.open() as log:
            log.seek(offset)
            events = [json.loads(line) for line in log if line.endswith("\n") and USER in line]
        return [
            f"{event['verb']} {event['requestURI']}"
            for event in events
            if event["user"]["username"] == USER
            and event["verb"] not in ("get", "list", "watch")
            and "dryRun=All" not in event["requestURI"]
            and "accessreviews" not in event["requestURI"]
        ]

    @property
    def audit_offset(self):
        return self.lab.audit_log.stat().st_size

    @contextmanager
    def writing_nothing(self):
        offset = self.audit_offset
        try:
            yield
        finally:
            assert self.writes_since(offset) == []

    def helm(self, *arguments, values=None):
        done = subprocess.run(
            [self.lab.bin / "helm", f"--kubeconfig={self.lab.kubeconfig}", *arguments],
            input=json.dumps(values or {}),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start_tenant(self, name, *, fraction=None, queue="default-queue"):
        """A running pod with a fraction, or else a whole GPU. Returns its UID."""
        container = {"name": "work", "image": "example.com/trainer:1", "command": ["sleep", "infinity"]}
        if fraction is None:
            container["resources"] = {"limits": {"nvidia.com/gpu": 1}}
        metadata = {"name": name, "namespace": "default", "labels": {"kai.scheduler/queue": queue}}
        metadata["annotations"] = {"gpu-fraction": fraction} if fraction else {}
        spec = {
            "schedulerName": "kai-scheduler",
            "terminationGracePeriodSeconds": 0,
            "containers": [container],
        }
        pod = self.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        eventually(lambda: dig(self.pod(name), "status.phase") == "Running")
        return pod["metadata"]["uid"]

    def stop_tenants(self):
        for pod in self.cluster.list(kinds.POD, "default"):
            self.cluster.delete(kinds.POD, objects.name(pod), "default", grace_seconds=0)
        eventually(lambda: not self.cluster.list(kinds.POD, "default"))

    @contextmanager
    def having(self, *manifests):
        """These objects exist for the length of a block."""
        created = [self.cluster.create(manifest) for manifest in manifests]
        try:
            yield
        finally:
            for item in reversed(created):
                self.cluster.delete(self.cluster.kind_of(item), objects.name(item), objects.namespace(item))

    def ensure_namespace(self, name):
        try:
            self.cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        except ApiError as error:
            if error.status != 409:
                raise


@contextmanager
def running_site(directory, **options):
    with lifecycle.running(directory, **options) as lab:
        site = Site(lab)
        with site.cluster:
            yield site


def node(name, *, labels=None, taints=(), ready=True, allocatable=None, **info):
    """A GPU node with no kubelet behind it."""
    info = {"osImage": "Ubuntu 24.04 LTS", "containerRuntimeVersion": "containerd://2.1.4"} | info
    condition = {"type": "Ready", "status": str(ready)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"nvidia.com/gpu.present": "true"} | (labels or {})},
        "spec": {"taints": list(taints)},
        "status": {"conditions": [condition], "nodeInfo": info, "allocatable": allocatable or {}},
    }


def workload(kind, namespace, name, *, image="example.com/app:v1", **metadata):
    """A Deployment or a DaemonSet that starts no pod."""
    labels = {"test": name}
    pod = {"containers": [{"name": "main", "image": image}], "nodeSelector": {"matches": "nothing"}}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, **metadata},
        "spec": spec | ({"replicas": 0} if kind == "Deployment" else {}),
    }


def crd(group, kind, plural, scope="Cluster", version="v1", schema=None):
    schema = schema or {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": kinds.CRD.api_version,
        "kind": kinds.CRD.kind,
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [served],
        },
    }


def kubeconfig_of(site, name, rules):
    """The kubeconfig of a ServiceAccount that has only these rules."""
    cluster, rbac = site.cluster, "rbac.authorization.k8s.io"
    cluster.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "default"}}
    )
    cluster.create(
        {"apiVersion": f"{rbac}/v1", "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules}
    )
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    }
    cluster.create(
        {"apiVersion": f"{rbac}/v1", "kind": "ClusterRoleBinding", "metadata": {"name": name}} | binding
    )
    kubectl = [
        site.lab.bin / "kubectl",
        f"--kubeconfig={site.lab.kubeconfig}",
        "create",
        "token",
        name,
        "-n",
        "default",
    ]
    config = yaml.safe_load(site.lab.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": subprocess.check_output(kubectl, text=True).strip()}
    path = site.lab.directory / f"{name}.kubeconfig"
    path.write_text(yaml.safe_dump(config))
    return str(path)
