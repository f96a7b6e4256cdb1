"""What a test holds of an in-memory cluster: its client, its inventory, and ways to put it in a state."""

import json
import os
import subprocess
from contextlib import contextmanager

import yaml

from aliquot.cluster.facts import Facts
from aliquot.cluster.record import write_record
from aliquot.deploy.plan.model import Action
from aliquot.deploy.planning import make_plan
from aliquot.inventory.loader import load_spec
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import OWN_CHARTS, SYSTEM_NAMESPACE
from aliquot.resources import CHARTS
from aliquot.upstream.catalog import UPSTREAM
from aliquot_lab.kube.objects import namespace_of
from aliquot_lab.shapes import DEFAULT_NODES
from tests.memory_cluster import charts, patches
from tests.memory_cluster.api import Api
from tests.memory_cluster.controllers import Controllers, node_for, running_status
from tests.memory_cluster.server import Server
from tests.memory_cluster.store import Store, copied

_NO_CONTROLLER_READS = ("secrets", "serviceaccounts", "services", "events", "leases.coordination.k8s.io")
_installed = {}
"""The snapshot after each `install` on an untouched cluster, by its nodes and variables."""


class MemoryCluster:
    """An API server on loopback that holds its objects in memory, and starts as an empty lab with these nodes.

    `cluster` is the product's client, and `kubeconfig` and `inventory` serve the command line, Helm and Ansible.
    Objects stay as they were written, unless `settle` or `reconciling` runs the controllers.
    """

    def __init__(self, directory, nodes=DEFAULT_NODES):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.kubeconfig = directory, directory / "kubeconfig"
        self.store = Store()
        self.api = Api(self.store)
        self._controllers = Controllers(self.api)
        self.store.admission.append(self._controllers.standins.admit)
        self._server = Server(self.api, self._after_write)
        self._is_reconciling = False
        self.host, self.variables, self.helm_major = "lab", {}, 4
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": {"server": self._server.url}}],
            "users": [{"name": "lab", "user": {"token": "in-memory"}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))
        self.cluster = Cluster("lab", self.kubeconfig)
        for name in ("default", "kube-node-lease", "kube-public", "kube-system"):
            self.add_namespace(name)
        for shape in nodes:
            self.add_node(shape)
        self._untouched_version = self.store.version

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cluster.close()
        self._server.close()
        if self._server.failures:
            raise self._server.failures[0]

    # The inventory.

    def declare(self, host="lab", **variables):
        """Set the inventory's variables, named without their prefix, in place of those declared before."""
        self.host, self.variables = host, variables
        return self.inventory

    @property
    def inventory(self):
        """The path of an inventory like a lab's (NvFractions, pins 2026-11), with the declared variables."""
        registry, authority = charts.registry()
        settings = {
            "context": "lab",
            "kubeconfig": str(self.kubeconfig),
            "pins": "2026-11",
            "sharing_mode": "NvFractions",
            "platform": "generic",
            "rehearsal": True,
            "registry": registry,
            "registry_ca_file": str(authority),
            "helm": str(charts.helm_program(self.helm_major)),
            "timeout": 120,
        } | self.variables
        host = {f"aliquot_{name}": value for name, value in settings.items()}
        path = self.directory / "inventory.yml"
        path.write_text(yaml.safe_dump({"gpu_clusters": {"hosts": {self.host: host}}}))
        return path

    def spec(self):
        return load_spec(self.inventory, self.host)

    def plan(self):
        return make_plan(self.spec(), Facts(self.cluster))

    # Putting the cluster in a state. Nothing here is logged or authorized.

    def add(self, *manifests):
        """Store objects as they are, status and timestamps included, with any namespace or CRD that they lack.

        Return the last one as stored.
        """
        with self._changing():
            for manifest in manifests:
                known = kinds.KNOWN.get((manifest["apiVersion"], manifest["kind"]))
                if known and known not in self.store.kinds():
                    self.add_crd(known)
                if namespace := namespace_of(manifest):
                    self.add_namespace(namespace)
                stored = self.store.create(self.store.kind_of(manifest), manifest, verbatim=True)
        return copied(stored)

    def add_namespace(self, name):
        if not self.store.find(kinds.NAMESPACE, name):
            self.add({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def add_crd(self, kind):
        """Serve a Kind, with any fields."""
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        version = {
            "name": kind.api_version.partition("/")[2],
            "served": True,
            "storage": True,
            "schema": schema,
        }
        spec = {
            "group": kind.group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": {"kind": kind.kind, "plural": kind.plural},
            "versions": [version | {"subresources": {"status": {}}}],
        }
        metadata = {"name": f"{kind.plural}.{kind.group}"}
        self.add(
            {"apiVersion": kinds.CRD.api_version, "kind": kinds.CRD.kind, "metadata": metadata, "spec": spec}
        )

    def add_node(self, shape):
        """Add a node from the lab's NodeShape. It gets its daemons and GPU labels when the cluster settles."""
        self._controllers.shapes[shape.name] = shape
        return self.add(node_for(shape, self.api.git_version))

    def add_tenant(self, name, *, fraction=None, queue="default-queue", namespace="default", node="gpu-1"):
        """Add a running pod of KAI's with a fraction, or else a whole GPU, and return it."""
        container = {"name": "work", "image": "example.com/trainer:1"}
        if fraction is None:
            container["resources"] = {key: {"nvidia.com/gpu": "1"} for key in ("limits", "requests")}
        metadata = {"name": name, "namespace": namespace, "labels": {"kai.scheduler/queue": queue}}
        metadata["annotations"] = {"gpu-fraction": fraction} if fraction else {}
        spec = {"schedulerName": "kai-scheduler", "nodeName": node, "containers": [container]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        with self._changing():
            self.add_namespace(namespace)
            self._controllers.standins.admit(pod, None)
            return self.add(pod | {"status": running_status(pod)})

    def edit(self, kind, name, changes, namespace=None):
        """Merge changes into any part of an object, its status too. None deletes a field."""
        with self._changing():
            changed = patches.merge_patch(self.store.get(kind, name, namespace), changes)
            return copied(self.store.update(kind, changed, part="all"))

    def remove(self, kind, name, namespace=None):
        """Remove an object and what it owns, whatever its finalizers."""
        with self._changing():
            self.edit(kind, name, {"metadata": {"finalizers": None}}, namespace)
            self.store.delete(kind, name, namespace)

    def deny(self, verb="*", resource="*", namespace="*"):
        """Refuse such requests with 403, and say so in access reviews: `deny("list", "deployments.apps")`."""
        self.api.denied.append((verb, resource, namespace))

    def grant_only(self, verbs, resources=("*",)):
        """Leave the user only these verbs on these resources, as a ClusterRole would."""
        self.api.granted = [(verb, resource, "*") for verb in verbs for resource in resources]

    # The controllers and Helm.

    def settle(self):
        """Run the controllers, the nodes' daemons and the stack's operators until everything is ready."""
        with self._changing():
            self._controllers.settle()

    @contextmanager
    def reconciling(self):
        """Settle after every write for the length of a block, as Helm's hooks and the gates need."""
        self.settle()
        before, self._is_reconciling = self._is_reconciling, True
        try:
            yield
        finally:
            self._is_reconciling = before

    def helm(self, *arguments, values=None):
        """Run Helm against the cluster, with any values on its standard input, and return its output."""
        command = [charts.helm_program(self.helm_major), f"--kubeconfig={self.kubeconfig}", *arguments]
        environment = os.environ | {"KUBECACHEDIR": str(self.directory / "discovery"), "HELM_QPS": "1000"}
        with self.reconciling():
            done = subprocess.run(
                [*command, *([] if values is None else ["--values=-"])],
                input=json.dumps(values),
                capture_output=True,
                text=True,
                env=environment,
            )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install(self, **variables):
        """Declare these variables, and leave the stack installed and ready as `site.yml` would. Return self.

        Helm installs the lab's charts with the product's values. No rule, consent or gate is consulted. On an
        untouched cluster the result is remembered, and the same call then takes a millisecond.
        """
        self.declare(self.host, **variables)
        key = repr((self._controllers.shapes, self.api.git_version, self.helm_major, self.host, variables))
        is_untouched = self.store.version == self._untouched_version
        if is_untouched and key in _installed:
            with self._changing():
                self.store.restore(_installed[key])
        else:
            self._carry_out(self.plan())
            if is_untouched:
                _installed[key] = self.store.snapshot()
        self.api.calls.clear()
        return self

    def _carry_out(self, plan):
        self.add_namespace(SYSTEM_NAMESPACE)
        for name, step in plan.steps.items():
            component = step.component
            for item in step.prerequisites:
                with self._changing():
                    self.store.apply(self.store.kind_of(item), item, f"prerequisites of {name}")
            target = [f"--namespace={component.namespace}", "--timeout=60s"]
            if step.action is Action.REMOVE:
                self.helm("uninstall", component.release, *target)
            elif step.action in (Action.INSTALL, Action.UPGRADE):
                is_ours = name in OWN_CHARTS
                chart = (
                    CHARTS / OWN_CHARTS[name]
                    if is_ours
                    else charts.chart_file(UPSTREAM[name].chart_name, component.version)
                )
                options = ["--install", "--reset-values", "--take-ownership", *target]
                options += ["--server-side=false"] if self.helm_major == 4 else []
                self.helm("upgrade", component.release, str(chart), *options, values=step.values)
        for step in self.plan().steps.values():  # only now do the nodes have the labels that pools select
            for edit in step.edits:
                self.edit(edit.kind, edit.name, {"metadata": edit.metadata})
        write_record(self.cluster, plan.record)
        self.settle()

    def _after_write(self, version):
        if self._is_reconciling:
            changed = {resource for _, _, resource, _ in self.store.events_since(version)}
            if any(each not in _NO_CONTROLLER_READS and "rbac" not in each for each in changed):
                self._controllers.settle()

    @contextmanager
    def _changing(self):
        with self._server.lock:
            yield
            self._server.lock.notify_all()

    # What clients have done.

    @property
    def calls(self):
        """Every request for a resource so far, as a Call with a verb, a resource, a namespace and a name."""
        return self.api.calls

    @property
    def writes(self):
        """The calls that would store or delete something, which dry runs do not."""
        return [call for call in self.calls if call.is_write]

    @contextmanager
    def writing_nothing(self):
        before = len(self.writes)
        try:
            yield
        finally:
            assert self.writes[before:] == []
