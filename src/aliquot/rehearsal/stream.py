"""The steady stream of new fraction pods, each of which tests its own cap and ends."""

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
from aliquot.suite.guarantees import OVERSHOOT_MIB, PROMISES, usable_mib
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
"""An init container stands for a pull or a download, so that a pod can be bound before a gap and start in it."""
MOST_AT_ONCE = 6
RETRY_SECONDS = 4
"""While no pod gets through, the youngest makes way for a fresh one this often."""
STRANDED_SECONDS = 15
"""A pod that has not run is given up once one that is this much younger has."""


def conclude(log: str, most_mib: int) -> tuple[NewPodResult, int | None, str]:
    """What a newcomer's log shows: the result, the MiB that it got, and any cause."""
    steps = [record for record in map(probe_log.parse, log.splitlines()) if record and "step" in record]
    if failure := next((record for record in steps if not record["ok"]), None):
        return NewPodResult.FAILED, None, failure["message"]
    if not steps or "allocated_mib" not in steps[-1]:
        return NewPodResult.FAILED, None, ""
    got = steps[-1]["allocated_mib"]
    if got > most_mib:
        return NewPodResult.UNCAPPED, got, ""
    return NewPodResult.CAPPED if got >= usable_mib(LIMIT_MIB) else NewPodResult.UNCLEAR, got, ""


class NewPodStream:
    def __init__(self, subject: ClusterUnderTest, nodes: list[str], leg: Transition, clock: Clock) -> None:
        self._subject, self._cluster, self._nodes = subject, subject.cluster, nodes
        self._leg, self._clock = leg, clock
        self._refusals = Outages(leg.gaps["admission"], clock)
        cards = [subject.card_mib(node) or 0 for node in nodes]
        self._most_mib = LIMIT_MIB + max(PROMISES[mode].tolerance_mib(max(cards)) for mode in leg.modes)
        self._room = max(1, min(MOST_AT_ONCE, min(cards) // 2 // self._most_mib))
        self._template = subject.workspace.manifest(
            ProbeSpec("new", {MEMORY_ANNOTATION: str(LIMIT_MIB)}), None
        )
        self._shape(self._template["spec"])
        self._numbers = count(1)
        self._seen: Mapping[str, Tree] = {}
        self._bound: dict[str, tuple[str, float]] = {}
        self._appeared: set[str] = set()
        self._last_try = -EVERY_SECONDS
        self.is_open = True
        self.is_refused_by_kai = False
        leg.limit_mib = LIMIT_MIB

    @property
    def under_way(self) -> list[NewPod]:
        return [each for each in self._leg.newcomers if each.result is None]

    def see(self, found: Mapping[str, Tree]) -> None:
        for name, pod in found.items():
            if node := dig(pod, "spec.nodeName"):
                self._bound.setdefault(name, (node, self._clock()))
        self._seen = found
        self._appeared.update(found)

    def try_admission(self) -> None:
        """By a dry run, which can be tried more often than a pod can be started."""
        began, trouble, is_denied = self._clock(), None, False
        try:
            self._cluster.create(self._template, dry_run=True)
        except ApiError as error:
            is_denied = denied_by_kai(error)
            trouble = None if is_denied and Mode.DISABLED in self._leg.modes else error.message
        except ClusterError as error:
            trouble = str(error)
        self.is_refused_by_kai = is_denied
        self._refusals.note("", trouble, began)

    def advance(self) -> None:
        for newcomer in self.under_way:
            self._follow(newcomer)
        now, waiting = self._clock(), self.under_way
        if not self.is_open or now - self._last_try < EVERY_SECONDS:
            return
        if len(waiting) < self._room:
            self._last_try = now
            self._submit()
        elif len(waiting) > 1 and waiting[-1].bound is None and now - waiting[-1].created > RETRY_SECONDS:
            self._end(waiting[-1], NewPodResult.WITHDRAWN)

    def finish(self) -> None:
        """Give up the pods that are still under way."""
        youngest = max((each.created for each in self._leg.newcomers if each.has_run), default=0)
        for newcomer in self.under_way:
            self._end(
                newcomer, NewPodResult.STRANDED if newcomer.created < youngest else NewPodResult.WITHDRAWN
            )

    def _submit(self) -> None:
        manifest = copy.deepcopy(self._template)
        manifest["metadata"]["name"] = f"new-{next(self._numbers)}-{self._subject.workspace.run_id}"
        began = self._clock()
        with suppress(ApiError):  # the dry runs measure that
            self._leg.newcomers.append(NewPod(objects.name(self._cluster.create(manifest)), began))

    def _follow(self, newcomer: NewPod) -> None:
        has_appeared, pod = newcomer.name in self._appeared, self._seen.get(newcomer.name)
        newcomer.node, newcomer.bound = self._bound.get(newcomer.name, ("", None))
        if pod and pods.has_ended(pod) and not objects.is_deleting(pod):
            result, newcomer.allocated_mib, cause = conclude(self._log(newcomer), self._most_mib)
            self._end(newcomer, result, cause)
        elif has_appeared and (pod is None or objects.is_deleting(pod)):
            self._end(newcomer, NewPodResult.EVICTED)
        elif any(
            each.has_run and each.created > newcomer.created + STRANDED_SECONDS
            for each in self._leg.newcomers
        ):
            self._end(newcomer, NewPodResult.STRANDED)

    def _log(self, newcomer: NewPod) -> str:
        try:
            return self._cluster.logs(newcomer.name, NAMESPACE, container=PROBE)
        except ApiError as error:
            if error.status in (400, 404):  # its container never started, or the pod has just gone
                return ""
            raise

    def _end(self, newcomer: NewPod, result: NewPodResult, cause: str = "") -> None:
        pod = self._seen.get(newcomer.name)
        is_ours_to_delete = self._cluster.delete(kinds.POD, newcomer.name, NAMESPACE)
        if result is NewPodResult.FAILED and not (cause or is_ours_to_delete):
            result = NewPodResult.EVICTED
        if pod and result in (NewPodResult.FAILED, NewPodResult.STRANDED, NewPodResult.WITHDRAWN):
            newcomer.detail = cause or describe(pod)
        newcomer.ended, newcomer.result = self._clock(), result

    def _shape(self, spec: Tree) -> None:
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
        values = self._subject.spec.components[KAI_SCHEDULER].values
        return bool(
            dig(values, "global.blockNvidiaVisibleDevices")
            or dig(self._subject.kai_config, "spec.admission.blockNvidiaVisibleDevices")
        )
