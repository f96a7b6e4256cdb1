"""During a change new fraction pods start in a steady stream. Each tests its own cap and ends."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from itertools import count

from aliquot.cluster import pods
from aliquot.errors import ClusterError
from aliquot.kube import ApiError, kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import KAI_SCHEDULER
from aliquot.rehearsal.observed import Clock, NewPod, NewPodResult, Outages, Transition
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.guarantees import GUARANTEES, OVERSHOOT_MIB, usable_mib
from aliquot.suite.pods import probe_log
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot.suite.pods.probe_specs import PROBE, ProbeSpec
from aliquot.suite.pods.probes import describe
from aliquot.suite.pods.workspace import denied_by_kai
from aliquot.upstream.pod_keys import MEMORY_ANNOTATION, VISIBLE_DEVICES
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

LIMIT_MIB = 2048
EVERY_SECONDS = 1.0
WARM_UP_SECONDS = 3
"""An init container simulates a pull or a download, so that a pod can be bound before a gap and start in it."""
MOST_AT_ONCE = 6
RETRY_SECONDS = 4
"""While no pod gets through, the youngest is replaced this often."""
STRANDED_SECONDS = 15
"""A pod that has not run is given up once one that is this much younger has."""


def probe_steps(log: str) -> list[Tree]:
    """Return the results of the steps that a probe has logged so far."""
    return [record for record in map(probe_log.parse, log.splitlines()) if record and "step" in record]


def conclude(log: str, most_mib: int) -> tuple[NewPodResult, int | None, str]:
    """Return what a new pod's log shows: the result, the MiB that it got, and the cause of any failure."""
    steps = probe_steps(log)
    if failure := next((record for record in steps if not record["ok"]), None):
        return NewPodResult.FAILED, None, failure["message"]
    if not steps or "allocated_mib" not in steps[-1]:
        return NewPodResult.FAILED, None, ""
    got = steps[-1]["allocated_mib"]
    if got > most_mib:
        return NewPodResult.UNCAPPED, got, ""
    return NewPodResult.CAPPED if got >= usable_mib(LIMIT_MIB) else NewPodResult.UNCLEAR, got, ""


class NewPodStream:
    """Starts a new fraction pod every second on these nodes, and notes in `leg` how each one ends."""

    def __init__(self, cluster: ClusterUnderTest, nodes: list[str], leg: Transition, clock: Clock) -> None:
        self._cluster, self._api, self._nodes = cluster, cluster.api, nodes
        self._leg, self._clock = leg, clock
        self._refusals = Outages(leg.gaps["admission"], clock)
        cards = [cluster.card_mib(node) or 0 for node in nodes]
        self._most_mib = LIMIT_MIB + max(GUARANTEES[mode].tolerance_mib(max(cards)) for mode in leg.modes)
        self._most_at_once = max(1, min(MOST_AT_ONCE, min(cards) // 2 // self._most_mib))
        self._template = cluster.workspace.manifest(
            ProbeSpec("new", {MEMORY_ANNOTATION: str(LIMIT_MIB)}), None
        )
        self._adapt_pod_spec(self._template["spec"])
        self._numbers = count(1)
        self._seen: Mapping[str, Tree] = {}
        self._bound: dict[str, tuple[str, float]] = {}
        self._appeared: set[str] = set()
        self._last_try = -EVERY_SECONDS
        self.is_open = True
        self.is_refused_by_kai = False
        leg.limit_mib = LIMIT_MIB

    @property
    def unfinished(self) -> list[NewPod]:
        return [each for each in self._leg.newcomers if each.result is None]

    def on_change(self, found: Mapping[str, Tree]) -> None:
        """Note the pods that have been bound, given the namespace's pods by name."""
        for name, pod in found.items():
            if node := dig(pod, "spec.nodeName"):
                self._bound.setdefault(name, (node, self._clock()))
        self._seen = found
        self._appeared.update(found)

    def try_admission(self) -> None:
        """Note whether a fraction pod is admitted. A dry run can be tried more often than a pod can be started."""
        began, refusal, is_denied = self._clock(), None, False
        try:
            self._api.create(self._template, dry_run=True)
        except ApiError as error:
            is_denied = denied_by_kai(error)
            refusal = None if is_denied and Mode.DISABLED in self._leg.modes else error.message
        except ClusterError as error:
            refusal = str(error)
        self.is_refused_by_kai = is_denied
        self._refusals.note("", refusal, began)

    def advance(self) -> None:
        """Note the pods that have ended, and start another if one is due."""
        for new_pod in self.unfinished:
            self._follow(new_pod)
        now, waiting = self._clock(), self.unfinished
        if not self.is_open or now - self._last_try < EVERY_SECONDS:
            return
        if len(waiting) < self._most_at_once:
            self._last_try = now
            self._submit()
        elif len(waiting) > 1 and waiting[-1].bound is None and now - waiting[-1].created > RETRY_SECONDS:
            self._end(waiting[-1], NewPodResult.WITHDRAWN)

    def finish(self) -> None:
        """Give up the pods that have not ended."""
        youngest = max((each.created for each in self._leg.newcomers if each.has_run), default=0)
        for new_pod in self.unfinished:
            self._end(
                new_pod, NewPodResult.STRANDED if new_pod.created < youngest else NewPodResult.WITHDRAWN
            )

    def _submit(self) -> None:
        manifest = copy.deepcopy(self._template)
        manifest["metadata"]["name"] = f"new-{next(self._numbers)}-{self._cluster.workspace.run_id}"
        began = self._clock()
        with suppress(ApiError):  # the dry runs measure that
            self._leg.newcomers.append(NewPod(objects.name(self._api.create(manifest)), began))

    def _follow(self, new_pod: NewPod) -> None:
        has_appeared, pod = new_pod.name in self._appeared, self._seen.get(new_pod.name)
        new_pod.node, new_pod.bound = self._bound.get(new_pod.name, ("", None))
        if pod and pods.has_ended(pod) and not objects.is_deleting(pod):
            result, new_pod.allocated_mib, cause = conclude(self._log(new_pod), self._most_mib)
            self._end(new_pod, result, cause)
        elif has_appeared and (pod is None or objects.is_deleting(pod)):
            self._end(new_pod, NewPodResult.EVICTED)
        elif any(
            each.has_run and each.created > new_pod.created + STRANDED_SECONDS for each in self._leg.newcomers
        ):
            self._end(new_pod, NewPodResult.STRANDED)

    def _log(self, new_pod: NewPod) -> str:
        try:
            return self._api.logs(new_pod.name, NAMESPACE, container=PROBE)
        except ApiError as error:
            if error.status in (400, 404):  # its container never started, or the pod has just gone
                return ""
            raise

    def _end(self, new_pod: NewPod, result: NewPodResult, cause: str = "") -> None:
        pod = self._seen.get(new_pod.name)
        is_ours_to_delete = self._api.delete(kinds.POD, new_pod.name, NAMESPACE)
        if result is NewPodResult.FAILED and not (cause or is_ours_to_delete):
            result = NewPodResult.EVICTED
        if pod and result in (NewPodResult.FAILED, NewPodResult.STRANDED, NewPodResult.WITHDRAWN):
            new_pod.detail = cause or describe(pod)
        new_pod.ended, new_pod.result = self._clock(), result

    def _adapt_pod_spec(self, spec: Tree) -> None:
        probe = spec["containers"][0]
        pause = ["python3", "-S", "-c", f"import time; time.sleep({WARM_UP_SECONDS})"]
        shared = {key: probe[key] for key in ("image", "resources", "securityContext")}
        spec["initContainers"] = [{"name": "warm-up", "command": pause, **shared}]
        steps = ["open", f"allocate:mib={self._most_mib + OVERSHOOT_MIB}"]
        probe["command"] = [*probe["command"][: probe["command"].index("--steps-file")], *steps]
        if Mode.NV_FRACTIONS in self._leg.modes and not self._blocks_visible_devices():
            # As NVIDIA's CUDA images have it. Such a container gets every GPU when fractiond misses it.
            probe["env"].append({"name": VISIBLE_DEVICES, "value": "all"})
        fields = [[{"key": "metadata.name", "operator": "In", "values": [node]}] for node in self._nodes]
        terms = {"nodeSelectorTerms": [{"matchFields": each} for each in fields]}
        spec["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}

    def _blocks_visible_devices(self) -> bool:
        values = self._cluster.spec.components[KAI_SCHEDULER].values
        return bool(
            self._cluster.spec.block_nvidia_visible_devices
            or dig(values, "global.blockNvidiaVisibleDevices")
            or dig(self._cluster.kai_config, "spec.admission.blockNvidiaVisibleDevices")
        )
