"""A lab whose GPU nodes a real Karpenter buys, and what a test does with it."""

import io
import json
import subprocess
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from datetime import timedelta
from functools import cached_property

from aliquot import cli
from aliquot.deploy.gates import gpu_pools
from aliquot.deploy.gates.waiting import GateContext
from aliquot.inventory.loader import load_spec
from aliquot.kube import ApiError, kinds
from aliquot.kube.kinds import Kind
from aliquot.upstream.node_labels import PROFILE_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.why.collection import gather
from aliquot.why.diagnosis import diagnose
from aliquot.why.dump import read_dump
from aliquot.why.output import as_tree
from aliquot.why.target import Target
from tests.lab.driver import eventually
from tests.real_parts.karpenter.machines import GPU_COUNT_LABEL, INSTANCE_TYPES
from tests.real_parts.karpenter.programs import running_program

GPU = "nvidia.com/gpu"
NAMESPACE, SCALING_NAMESPACE = "team", "kai-scale-adjust"
POOL_LABEL, TAINT = "example.dev/pool", {"key": "example.dev/gpu", "effect": "NoSchedule"}
NODE_CLASS = Kind("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", "kwoknodeclasses", False)
SLICING = {"replicas": 4, "karpenter": {"gpu_counts": [1, 4], "gpu_count_label": GPU_COUNT_LABEL}}
POOLS = [
    {
        "name": name,
        "kind": kind,
        "selector": {POOL_LABEL: name},
        "taints": [TAINT],
        "autoscaled": True,
        **more,
    }
    for name, kind, more in [
        ("whole", "exclusive", {}),
        ("shared", "fractional", {}),
        ("dev", "time_sliced", SLICING),
    ]
]
KAI_SERVICES = {
    "scheduler": "kai-scheduler-default",
    "podgrouper": "pod-grouper",
    "binder": "binder",
    "nodescaleadjuster": "node-scale-adjuster",
}
"""The parts of KAI that run as the real programs: the name of each one's image, and of its Deployment."""
# The kinds that docs/how-to/troubleshooting.md says to save.
_SAVED = (
    "pods,deployments,replicasets,jobs,events,nodes,runtimeclasses,priorityclasses,queues.scheduling.run.ai,"
    "podgroups.scheduling.run.ai,bindrequests.scheduling.run.ai,configs.kai.scheduler,clusterpolicies.nvidia.com,"
    "nodepools.karpenter.sh,nodeclaims.karpenter.sh,nodeoverlays.karpenter.sh"
)


def manifest(kind, name, **fields):
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}, **fields}


def node_class_ref(name):
    return {"group": NODE_CLASS.group, "kind": NODE_CLASS.kind, "name": name}


def node_pool(name, *, gpus=(1,), labels=None, limits=None, node_class="default", **template):
    """Return the NodePool of a pool as docs/how-to/pools.md describes it. `gpus` are the node sizes that it may buy."""
    if labels is None:
        labels = {PROFILE_LABEL: "aliquot-time-sliced-4"} if name == "dev" else {}
    sizes = {"key": GPU_COUNT_LABEL, "operator": "In", "values": list(map(str, gpus))}
    template = {
        "nodeClassRef": node_class_ref(node_class),
        "requirements": [sizes],
        "taints": [TAINT],
    } | template
    spec = {
        "template": {"metadata": {"labels": {POOL_LABEL: name} | labels}, "spec": template},
        "disruption": {"consolidateAfter": "Never"},
    }
    return manifest(kinds.NODE_POOL, name, spec=spec | ({"limits": limits} if limits else {}))


def named(answer):
    """Return the ids in an answer of `aliquot why`: its causes, then its normal waits, then its warnings."""
    return [each["id"] for weight in ("causes", "waiting", "warnings") for each in answer[weight]]


class Cloud:
    def __init__(self, site, machines, karpenter, kai):
        self.site, self.cluster, self.machines = site, site.cluster, machines
        self._karpenter, self._kai = karpenter, kai
        self._programs = ExitStack()
        self._instance_types = site.lab.directory / "instance-types.json"
        self._instance_types.write_text(json.dumps(INSTANCE_TYPES))

    def declare(self, **variables):
        """Write the inventory. The lab's stand-ins for KAI_SERVICES get an idle image, so only the real ones act."""
        idle = {name: {"image": {"name": "python"}} for name in KAI_SERVICES}
        fewer_pods = {name: {"enabled": False} for name in ("dcgmExporter", "migManager")}
        self.site.declare(
            pools=POOLS,
            pool_policy="refuse",
            kai_scheduler_values=idle,
            gpu_operator_values=fewer_pods,
            **variables,
        )

    def install(self, **variables):
        """Run site.yml with these variables. Karpenter runs meanwhile, since the pools' gate waits for its overlays."""
        self.declare(**variables)
        try:
            self.start_karpenter(*(node_pool(pool["name"]) for pool in POOLS))
            self.site.converge()
            eventually(
                lambda: all(objects.holds(each, "Ready") for each in self.cluster.list(kinds.NODE_OVERLAY))
            )
        finally:
            self.reset()

    def running_kai(self, service):
        """Run one of KAI's real services for the length of a block, with the arguments of its Deployment."""
        deployment = self.cluster.get(kinds.DEPLOYMENT, KAI_SERVICES[service], "kai-scheduler")
        arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        # The scheduler's configuration file is not mounted here, so it takes its built-in one.
        arguments = [each for each in arguments if not each.startswith("--scheduler-conf")]
        return running_program(self.site.lab, self._kai[service], *arguments)

    def start_karpenter(self, *node_pools, overlays=True):
        """Create NodePools and start Karpenter. The pods that wait by then are all in its first batch."""
        for each in node_pools:
            self.cluster.create(each)
        flags = [
            f"--instance-types-file-path={self._instance_types}",
            f"--feature-gates=NodeOverlay={str(overlays).lower()}",
            "--batch-idle-duration=3s",
            "--disable-leader-election=true",
        ]
        self._programs.enter_context(running_program(self.site.lab, self._karpenter, *flags))
        eventually(
            lambda: all(
                objects.condition(each, "Ready").get("status") in ("True", "False")
                for kind in (kinds.NODE_POOL, *([kinds.NODE_OVERLAY] if overlays else []))
                for each in self.cluster.list(kind)
            )
        )

    def start_adjuster(self):
        self._programs.enter_context(self.running_kai("nodescaleadjuster"))

    @contextmanager
    def without_overlays(self):
        """Delete the installed overlays for the length of a block. They come back with no status."""
        overlays = self.cluster.list(kinds.NODE_OVERLAY)
        for each in overlays:
            self.cluster.delete(kinds.NODE_OVERLAY, objects.name(each))
        try:
            yield
        finally:
            for each in overlays:
                metadata = {key: each["metadata"][key] for key in ("name", "labels", "annotations")}
                self.cluster.create(manifest(kinds.NODE_OVERLAY, "", metadata=metadata, spec=each["spec"]))

    def gate(self):
        """Return what the pools' gate finds unmet, and its remarks."""
        plan = self._plan
        context = GateContext(self.cluster, plan.spec, plan.wiring)
        return list(map(str, gpu_pools.gate(context))), context.remarks

    @cached_property
    def _plan(self):
        return self.site.preflight()[0]

    def stop_programs(self):
        self._programs.close()

    def reset(self):
        """Stop the programs, and remove the pods, NodePools, NodeClaims, bought nodes and events."""
        self.stop_programs()
        self.machines.may_boot.clear()
        for kind in (kinds.NODE_POOL, kinds.NODE_CLAIM, kinds.NODE):
            for item in self.cluster.list(kind):
                if kind is not kinds.NODE or dig(item, "spec.providerID"):
                    with suppress(ApiError):  # its owner's deletion may have taken it
                        self.cluster.patch(kind, objects.name(item), {"metadata": {"finalizers": None}})
                    self.cluster.delete(kind, objects.name(item))
        for pod in self.cluster.list(kinds.POD):
            space = objects.namespace(pod)
            if space in (NAMESPACE, SCALING_NAMESPACE) or dig(pod, "spec.nodeName") != "cpu-1":
                self.cluster.delete(kinds.POD, objects.name(pod), space, grace_seconds=0)
        for namespace in ("default", NAMESPACE, SCALING_NAMESPACE):
            self.kubectl("delete", "--raw", f"/api/v1/namespaces/{namespace}/events")

    def kubectl(self, *words):
        command = [self.site.lab.bin / "kubectl", f"--kubeconfig={self.site.lab.kubeconfig}", *words]
        return subprocess.check_output(command, text=True)

    def submit(self, pool, *names, fraction=None, gpus=1, **spec):
        """Create pods for a pool, each for a fraction or else `gpus`, and wait for the scheduler to answer."""
        container = {"name": "work", "image": "example.com/trainer:1", "command": ["sleep", "infinity"]}
        container |= {} if fraction else {"resources": {"limits": {GPU: gpus}}}
        base = {
            "schedulerName": "kai-scheduler",
            "nodeSelector": {POOL_LABEL: pool},
            "tolerations": [TAINT | {"operator": "Exists"}],
            "terminationGracePeriodSeconds": 0,
            "containers": [container],
        }
        for name in names:
            metadata = {
                "name": name,
                "namespace": NAMESPACE,
                "labels": {"kai.scheduler/queue": "default-queue"},
            }
            metadata["annotations"] = {"gpu-fraction": fraction} if fraction else {}
            self.cluster.create(manifest(kinds.POD, name, metadata=metadata, spec=base | spec))
        for name in names:
            eventually(
                lambda name=name: objects.condition(
                    self.cluster.get(kinds.POD, name, NAMESPACE), "PodScheduled"
                )
            )

    def running(self, *names):
        """Let the machines boot, wait until these pods run, and return the name of each one's node."""
        self.machines.may_boot.set()

        def nodes():
            pods = [self.cluster.get(kinds.POD, name, NAMESPACE) for name in names]
            are_running = all(dig(pod, "status.phase") == "Running" for pod in pods)
            return are_running and [pod["spec"]["nodeName"] for pod in pods]

        return eventually(nodes, 180)

    def claims(self):
        return self.cluster.list(kinds.NODE_CLAIM)

    def claim_with(self, step, reason):
        """Wait for a NodeClaim whose condition `step` has this reason, and return it."""
        return eventually(
            lambda: [each for each in self.claims() if objects.condition(each, step).get("reason") == reason]
        )[0]

    def event(self, reason, about, namespace=NAMESPACE):
        """Wait for an event of Karpenter's, and return it."""
        fields = f"source=karpenter,reason={reason},involvedObject.name={about}"
        return eventually(lambda: self.cluster.list(kinds.EVENT, namespace, fields=fields))[0]

    def why(self, pod):
        """Return the command's answers about a pod: from the live cluster, and from kubectl's output."""
        live = ["-i", self.site.inventory, "--cluster=lab"]
        return self._run_why(pod, *live), self._run_why(pod, "--from", self._saved())

    def why_later(self, pod, minutes):
        """Return the same two answers as they would be if nothing changed for so many minutes."""
        target, pools = Target.parse(f"{NAMESPACE}/{pod}"), load_spec(self.site.inventory, "lab").pools
        live, saved = gather(self.cluster, target), read_dump([self._saved()])
        for snapshot in (live, saved):
            snapshot.now += timedelta(minutes=minutes)
        return as_tree(diagnose(live, target, pools), ""), as_tree(diagnose(saved, target), "")

    def _saved(self):
        path = self.site.lab.directory / "saved.json"
        path.write_text(self.kubectl("get", _SAVED, "--all-namespaces", "--output=json"))
        return path

    def _run_why(self, pod, *source):
        with redirect_stdout(io.StringIO()) as output:
            code = cli.main(["why", f"{NAMESPACE}/{pod}", *map(str, source), "--json"])
        assert code in (0, 1, 10)
        return json.loads(output.getvalue())
