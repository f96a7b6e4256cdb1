"""A node under test with no cluster. Its pods are probe processes on simulated cards."""

import math
import signal
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from aliquot.cluster.caps import CapJudgement
from aliquot.model.modes import Mode
from aliquot.model.spec import KAI_SCHEDULER
from aliquot.suite.cluster.occupancy import NodeOccupancy, SharedGpu
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.guarantees import GUARANTEES
from aliquot.suite.outcomes import CheckResult, NoFreeGpu, Untested, conclude
from aliquot.suite.pods.probe_specs import container_key
from aliquot.suite.pods.probes import ProbePod
from aliquot.util import objects
from aliquot_lab.cuda import cards, runtime
from tests.probe.support import UUIDS, resident

NODE = "gpu-1"


class LocalPod(ProbePod):
    def __init__(self, name, probe):
        labels = {"runai-gpu-group": "ours"}
        pod = {
            "metadata": {"name": name, "labels": labels},
            "spec": {"nodeName": NODE},
            "status": {"phase": "Failed"},
        }
        super().__init__(SimpleNamespace(patch=self._send), pod, None)
        self._probe, self.after_first_step = probe, None

    def _send(self, *_):
        self._probe.send(self._steps[-1])

    def _await_record(self, index):
        try:
            record = self._probe.read()
        except StopIteration:
            ended = {"terminated": {"exitCode": 128 - self._probe.process.wait()}}
            self.pod["status"]["containerStatuses"] = [{"state": ended}]
            raise Untested("the probe ended") from None
        if self.after_first_step and self._steps[index] != "open":
            action, self.after_first_step = self.after_first_step, None
            action()
        return record

    def confirm_alive(self):
        if self._probe.process.poll() is not None:
            raise Untested("the probe ended")

    def kill(self):
        self._probe.process.kill()
        self._probe.process.wait()

    def crash(self):
        self._probe.process.send_signal(signal.SIGUSR1)
        self._probe.process.wait()

    def await_start(self):
        pass


class LocalNode(NodeUnderTest):
    """`scale` multiplies every limit. `options` go to the stand-in library, over what the mode would set."""

    def __init__(self, directory, stack, mode, label_mib, scale=1, **options):
        cluster = SimpleNamespace(
            api=None,
            spec=SimpleNamespace(mode=mode, components={KAI_SCHEDULER: SimpleNamespace(version="v0.18.9")}),
            workspace=SimpleNamespace(remove=lambda pods: [pod.kill() for pod in pods]),
            guarantees=GUARANTEES[mode],
            timeouts=None,
            card_mib=lambda _: label_mib,
            nodes={NODE: {"metadata": {}, "status": {"allocatable": {"nvidia.com/gpu": "2"}}}},
            tested={},
            enforcer_versions={"v1.1.0"},
        )
        super().__init__(cluster, NODE)
        self.directory, self._stack, self._scale, self._options = directory, stack, scale, options
        self.group, self.uuids, self._count = SharedGpu(uuid=UUIDS[0]), [UUIDS[:1], UUIDS[:1]], 0
        for uuid in UUIDS:
            cards.create_card(directory, uuid, "GPU", label_mib)

    def start(self, visible=UUIDS[:1], flags=(), **options):
        self._count += 1
        name = f"pod{self._count}"
        environment = runtime.environment(self.directory, visible, name, **options)
        return LocalPod(
            name,
            self._stack.enter_context(
                resident(environment, self.directory / name, opened=False, options=flags)
            ),
        )

    def book(self, *probe_specs):
        self.discard_card()
        pods = {
            self.start(uuids, **self._granted(probe_spec) | self._options): probe_spec
            for probe_spec, uuids in zip(probe_specs, self.uuids, strict=False)
        }
        self._probe_specs |= pods
        return list(pods)

    def occupancy(self):
        return NodeOccupancy(0, {"ours": self.group}, [])

    def run(self, check):
        """Run a check and clean up after it as the suite does, and return its result."""
        result = CheckResult()
        conclude(result, lambda: check(self, result))
        self.clean_up(keep_card=result.outcome != "untested")
        print(result.message)
        return result

    def _granted(self, probe_spec):
        if not self.guarantees.caps_memory:
            return {}
        asked = probe_spec.annotations
        request, limit = (
            asked.get(container_key(f"gpu-memory.{bound}"), "") for bound in ("request", "limit")
        )
        limit_mib = int(limit.removesuffix("Mi") or asked.get("gpu-memory") or self.card_mib // 2)
        return {
            "enforcer": "hami" if self.spec.mode is Mode.HAMI_CORE else "driver",
            "limit_mib": int(limit_mib * self._scale),
            "request_mib": int(request.removesuffix("Mi")) if request else None,
            "sm_sharing": "sm-sharing" in asked.values(),
        }


def fraction_pod(name, annotations, group="busy"):
    labels = {"runai-gpu-group": group}
    return {
        "metadata": {
            "name": name,
            "namespace": "ml",
            "uid": name,
            "labels": labels,
            "annotations": annotations,
        },
        "spec": {"nodeName": NODE, "containers": [{"name": "main"}]},
    }


class BusyNode(LocalNode):
    """A node whose one card has a tenant on 70% of it. `most_held_mib` is the most that the probes held at once."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        capped = [CapJudgement()]
        vars(self.cluster_under_test).update(is_found_uncapped=lambda _: False, judge_caps=lambda _: capped)
        self.tenants = [fraction_pod("train", {"gpu-fraction": "0.7"})]
        self.most_held_mib = self.booked_mib = 0
        self.steps = []

    def book(self, *_):
        raise NoFreeGpu("no card is idle")

    def place(self, probe_spec):
        manifest = {"spec": {"containers": [{"command": []}]}}
        probe_spec.edit(manifest)
        granted = self._granted(probe_spec)
        if self.spec.mode is Mode.HAMI_CORE:
            granted["limit_mib"] = (
                self.card_mib * math.ceil(100 * granted["limit_mib"] / self.card_mib) // 100
            )
        visible = self.uuids[probe_spec.name == "guard"]
        pod = self.start(visible, manifest["spec"]["containers"][0]["command"], **granted | self._options)
        pod.pod |= fraction_pod(pod.name, dict(probe_spec.annotations))
        self._probe_specs[pod], attempt = probe_spec, pod.attempt

        def measured(step):
            self.steps.append(step)
            record = attempt(step)
            self.most_held_mib = max(
                self.most_held_mib, sum(cards.usage(self.directory, UUIDS[0]).values()) >> 20
            )
            self.booked_mib = sum(int(each.annotations["gpu-memory"]) for each in self._probe_specs.values())
            return record

        pod.attempt = measured
        return pod

    def occupancy(self):
        ours = [probe.pod for probe in self.probes]
        names = ([objects.full_name(pod) for pod in pods] for pods in (ours, self.tenants))
        return NodeOccupancy(0, {"busy": SharedGpu(*names, UUIDS[0], ours + self.tenants)}, [])


@contextmanager
def local(directory, mode="NvFractions", label_mib=40960, kind=LocalNode, **options):
    with ExitStack() as stack:
        yield kind(directory, stack, Mode(mode), label_mib, **options)
