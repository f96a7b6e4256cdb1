"""Runs the suite as a user does, against a lab whose stack someone else installed."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from aliquot.kube import Cluster, kinds
from aliquot.suite.pods.manifests import NAMESPACE, QUEUES
from aliquot_lab import lifecycle
from tests.forked import ForkedPytest
from tests.lab.driver import Driver, eventually, kai_pod

ROOT = Path(__file__).parents[2]
ENFORCERS = {
    "NvFractions": ("gpu-fractioning", "v0.1.9"),
    "HamiCore": ("kai-resource-isolator", "1.1.0-chart"),
}


@dataclass
class Result:
    status: int
    output: str
    report: dict

    def __getitem__(self, check_id):
        return next(check for check in self.report["checks"] if check["id"] == check_id)

    def outcomes_by_node(self, check_id):
        return {node: found["outcome"] for node, found in self[check_id]["nodes"].items()}

    def having(self, outcome):
        return {check["id"] for check in self.report["checks"] if check["outcome"] == outcome}


def only(*check_ids):
    return [f"--check={check_id}" for check_id in check_ids]


class Run:
    def __init__(self, inventory, report_dir, *arguments, cluster="lab", checks="conformance"):
        self._report_file = report_dir / "report.json"
        options = ["--ansible-inventory", inventory, "--cluster", cluster, "--report-dir", report_dir]
        self.process = ForkedPytest([checks, *options, *arguments], cwd=ROOT)

    def result(self):
        with self.process:
            try:
                output = self.process.communicate(timeout=900)[0]
            finally:
                self.process.kill()
        print(output)
        report = json.loads(self._report_file.read_text()) if self._report_file.exists() else None
        return Result(self.process.returncode, output, report)


class Site:
    def __init__(self, lab, cluster):
        self.lab, self.cluster, self.driver = lab, cluster, Driver(lab)

    def start(self, *arguments, gpu_nodes=None, **variables):
        inventory = yaml.safe_load(self.lab.inventory.read_text())
        inventory["gpu_clusters"]["hosts"]["lab"] |= variables
        inventory["gpu_nodes"] = {"hosts": gpu_nodes or {}}
        changed = self.lab.directory / "changed-inventory.yml"
        changed.write_text(yaml.safe_dump(inventory))
        return Run(changed, self.lab.directory / "report", *arguments)

    def conform(self, *arguments, **variables):
        return self.start(*arguments, **variables).result()

    def tenant(self, name, fraction=None, **spec):
        """Return a running, preemptible pod that holds 1 GiB."""
        whole = {"container": {"resources": {"limits": {"nvidia.com/gpu": "1"}}}}
        annotations = {"gpu-fraction": str(fraction)} if fraction else {}
        self.driver.run(kai_pod(name, annotations, allocate=1024, **({} if fraction else whole), **spec))
        return eventually(lambda: (pod := self.driver.pod(name))["status"]["phase"] == "Running" and pod)

    def is_undisturbed(self, pod):
        now = self.driver.pod(pod["metadata"]["name"])
        return now["status"]["phase"] == "Running" and now["metadata"] == pod["metadata"]

    def leftovers(self):
        namespace = self.cluster.get(kinds.NAMESPACE, NAMESPACE)
        found = [self.cluster.get(kinds.QUEUE, name) for name in QUEUES]
        found += [
            item
            for kind in (kinds.POD, kinds.DEPLOYMENT, kinds.JOB)
            for item in self.cluster.list(kind, NAMESPACE)
        ]
        if namespace and namespace["status"]["phase"] != "Terminating":
            found.append(namespace)
        return [item["metadata"]["name"] for item in found if item]

    def writes(self):
        """Return the URI of each request with which the suite's user has stored or deleted something."""
        entries = map(json.loads, self.lab.audit_log.read_text().splitlines())
        uris = [entry["requestURI"] for entry in entries if entry["user"]["username"] == "lab-admin"]
        return [uri for uri in uris if "dryRun=" not in uri]


@contextmanager
def site_of(lab):
    """Provide the Site for a running lab."""
    context = yaml.safe_load(lab.kubeconfig.read_text())["contexts"][0]["name"]
    with Cluster(context, lab.kubeconfig) as cluster:
        yield Site(lab, cluster)


@contextmanager
def installed(directory, mode, *, kai="v0.18.9", kai_values=None, **lab_options):
    """Provide the Site of a new lab, whose stack was installed with plain Helm."""
    with lifecycle.running(directory, mode=mode, **lab_options) as lab, site_of(lab) as site:
        site.driver.install("gpu-operator", "v26.7.2", {"driver": {"version": "615.71.09"}})
        if mode in ENFORCERS:
            site.driver.install(*ENFORCERS[mode])
        site.driver.await_gpus()
        site.driver.install("kai-scheduler", kai, kai_values or {"global": {"gpuSharingMode": mode}})
        site.driver.await_kai()
        yield site
