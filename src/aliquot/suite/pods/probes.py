"""Drives one probe pod: steps go in through an annotation, and records come back in its log."""

import itertools
import signal
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress

from aliquot.cluster.pods import groups_of, has_ended, statuses
from aliquot.kube import ApiError, Cluster, Deadline
from aliquot.kube.kinds import POD
from aliquot.suite.outcomes import CheckEnded, Failed, NoFreeGpu, Untested
from aliquot.suite.pods import probe_log
from aliquot.suite.pods.manifests import NAMESPACE, steps_annotation
from aliquot.suite.pods.probe_specs import PROBE
from aliquot.suite.timeouts import Timeouts
from aliquot.suite.waiting import TimedOut, wait_for
from aliquot.upstream.kube_messages import EXECUTABLE_NOT_FOUND, OOM_KILLED, UNSCHEDULABLE
from aliquot.upstream.pod_keys import BOUND_CONDITION, CANNOT_CREATE_REASONS, CANNOT_PULL_REASONS
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

_QUIET_SECONDS = 3
"""After this much silence in the log, look whether the pod is still there."""
_NO_GPU_INSIDE = (
    "The runtime did not inject the GPU that the kubelet allocated. Check its handler nvidia, and CDI."
)
_NO_SHARE_INSIDE = (
    "A fraction is handed its GPU by a variable, which a hardened toolkit ignores. Check that the node's toolkit "
    "accepts NVIDIA_VISIBLE_DEVICES from unprivileged containers, and the pod's runtime class."
)
_NEVER_ANSWERS = (
    "Either CUDA hangs as it starts, or the container's output is lost. If nvidia-smi answers on the node, check "
    "that `kubectl logs` shows the output of its other pods, and that their log folder is not full."
)
_STOPS_ANSWERING = (
    "A CUDA call does not return, although the GPU was opened. Look for Xid errors in the node's kernel log, and "
    "drain and reboot it. If it is only slow, raise the deadline `step`."
)
_CRASHES = (
    "The probe has crashed inside a library, since it is plain Python. Compare the node's driver and enforcer with "
    "those of a node that passes, and reinstall the one that differs. The node's core dump names the library."
)
_RUNS_OUT_OF_MEMORY = "The probe was killed for lack of host memory. Free some on the node."
_CRASH_CODES = {
    128 + each
    for each in (signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)
}


class CudaError(Failed):
    """CUDA answered a step with an error, or with a wrong result."""

    def __init__(self, message: str, cuda_error: int | None, next_step: str = "") -> None:
        super().__init__(message, next_step)
        self.cuda_error = cuda_error


class NoGpuInside(Failed):
    """A pod that was booked a GPU runs without the driver's library."""

    def __init__(self, message: str, next_step: str = "", pod: str = "") -> None:
        super().__init__(message, next_step)
        self.pod = pod


def refusal(pod: Tree) -> str | None:
    """Return the scheduler's message if it has found no place for the pod, or else None."""
    scheduled = objects.condition(pod, "PodScheduled")
    if dig(pod, "spec.nodeName") or scheduled.get("reason") != UNSCHEDULABLE:
        return None
    return " ".join(scheduled.get("message", UNSCHEDULABLE).split()).rstrip(".")


def probe_statuses(pod: Tree) -> list[Tree]:
    """Return the statuses of the containers that run the probe, and not of those that a webhook has added.

    For a pod that is no probe, return those of all its containers.
    """
    every: list[Tree] = dig(pod, "status.containerStatuses", [])
    annotations = objects.annotations(pod)
    return [each for each in every if steps_annotation(each.get("name", "")) in annotations] or every


def container_state(pod: Tree) -> Tree:
    """Return the state of the first of the probe's containers that waits or has ended, or {} if all run."""
    states = [status.get("state", {}) for status in probe_statuses(pod)]
    return next((found for state in states if (found := state.get("waiting") or state.get("terminated"))), {})


def _other_obstacles(pod: Tree) -> list[str]:
    """Return why the containers that do not run the probe wait. One of them may keep the probe from starting."""
    own = probe_statuses(pod)
    return [
        f"{each['name']}: {reason}"
        for each in statuses(pod)
        if each not in own and (reason := dig(each, "state.waiting.reason"))
    ]


def _after_early_end(state: Tree) -> str:
    """Return the next step for a probe's container that has ended in this state, or nothing if that says too little."""
    if state.get("reason") == OOM_KILLED:
        return _RUNS_OUT_OF_MEMORY
    return _CRASHES if state.get("exitCode") in _CRASH_CODES else ""


def describe(pod: Tree) -> str:
    """Return the pod's phase, with the reasons and messages that explain it, on one line."""
    state, binding = container_state(pod), objects.condition(pod, BOUND_CONDITION)
    details = [
        dig(pod, "status.phase"),
        refusal(pod),
        binding.get("message") if binding.get("status") == "False" else None,
        dig(pod, "status.reason"),
        state.get("reason"),
        f"exit code {state['exitCode']}" if "exitCode" in state else None,
        state.get("message"),
        *_other_obstacles(pod),
    ]
    return ", ".join(filter(None, details))


class ProbePod:
    """A ProbePod waits for one of the suite's pods, and has the probe in one of its containers do steps."""

    def __init__(self, cluster: Cluster, pod: Tree, timeouts: Timeouts, container: str = PROBE) -> None:
        self._cluster, self._timeouts, self._container = cluster, timeouts, container
        self._steps: list[str] = []
        self._log: Iterator[str] = iter(())
        self._siblings: list[ProbePod] = []
        self._process_numbers = itertools.count(1)
        self.pod = pod
        """The Pod object, as last seen."""
        self.name = objects.name(pod)
        self.device: Tree = {}
        """The answer to `open`: uuid, name, total_mib and more."""

    def __str__(self) -> str:
        return f"pod {self.name}" if self._container == PROBE else f"the {self._container} of pod {self.name}"

    def in_container(self, container: str) -> "ProbePod":
        """Return the probe in another container of this pod. Call it once for each, as it counts its steps."""
        self._siblings.append(ProbePod(self._cluster, self.pod, self._timeouts, container))
        return self._siblings[-1]

    def close(self) -> None:
        """Close the log streams that steps in this pod's containers have left open. A later step opens a new one."""
        for sibling in self._siblings:
            sibling.close()
        if isinstance(self._log, Generator):
            with suppress(ValueError):  # after an interrupt a thread may still read it, until the pod is gone
                self._log.close()

    @contextmanager
    def process(self, *, device: int = 0, bare: bool = False) -> Iterator["ProbeProcess"]:
        """Start one more process in the container, with its GPU open. `bare` clears its environment."""
        process = ProbeProcess(self, next(self._process_numbers), device, bare)
        try:
            yield process
        except CheckEnded as ended:
            if not isinstance(ended, Untested):  # after which the pod goes anyway, and may not be answering
                with suppress(CheckEnded):
                    process.kill()
            raise
        process.kill()

    @property
    def node(self) -> str | None:
        return dig(self.pod, "spec.nodeName") or None

    @property
    def group(self) -> str | None:
        """Return the GPU group that KAI put the pod in, or None."""
        return next(iter(groups_of(self.pod)), None)

    def await_placement(self, accept_refusal: Callable[[], bool]) -> None:
        """Wait until the pod is bound, or until it is unschedulable and `accept_refusal` returns true."""

        def obstacle() -> str | None:
            return None if self.node or (refusal(self.pod) and accept_refusal()) else describe(self.pod)

        try:
            self._wait(f"KAI to place {self}", obstacle, self._timeouts.placement)
        except TimedOut as late:
            if refusal(self.pod):  # perhaps for want of CPU or memory, which the suite does not count
                raise
            raise Failed(f"{late}.", "Check KAI's pod-grouper, scheduler and binder.") from None

    def await_start(self) -> None:
        """Wait until the pod runs. A fault of the GPU runtime fails the check, and one of the image does not."""

        def obstacle() -> str | None:
            reason = container_state(self.pod).get("reason")
            if reason in CANNOT_CREATE_REASONS and not self._cannot_find_python():
                raise Failed(
                    f"{self.node}: {self} cannot start: {describe(self.pod)}.", "Check the GPU runtime."
                )
            if reason in (*CANNOT_CREATE_REASONS, *CANNOT_PULL_REASONS):
                raise Untested(
                    f"{self.node}: {self} cannot use its image: {describe(self.pod)}.",
                    f"Check aliquot_probe_image, and that aliquot_pull_secrets exist in {NAMESPACE}.",
                )
            self._raise_if_ended()
            is_running = dig(self.pod, "status.phase") == "Running" and not container_state(self.pod)
            return None if is_running else describe(self.pod)

        self._wait(f"{self} to start on {self.node}", obstacle, self._timeouts.start)

    def step(self, step: str) -> Tree:
        """Have the probe do a step, and return its record. A step that CUDA refuses fails the check."""
        record = self.attempt(step)
        if record["ok"]:
            return record
        if record["error"] == "no_driver":
            raise NoGpuInside(
                f"{self.node}: {self} runs with no GPU driver inside ({record['message']}).",
                _NO_SHARE_INSIDE if self.group else _NO_GPU_INSIDE,
                self.name,
            )
        raise CudaError(
            f"{self.node}: {self} could not do the step {step}: {record['message']}.",
            record["cuda_error"],
            "Check the node's driver, and its kernel log for Xid errors.",
        )

    def attempt(self, step: str) -> Tree:
        """Have the probe do a step, and return its record even if CUDA refused the step."""
        self._steps.append(step)
        annotations = {steps_annotation(self._container): " ".join(self._steps)}
        try:
            self._cluster.patch(POD, self.name, {"metadata": {"annotations": annotations}}, NAMESPACE)
        except ApiError:
            self.confirm_alive()
            raise
        record = self._await_record(len(self._steps) - 1)
        if not record["ok"]:
            self.confirm_alive()
            if record["error"] in ("bad_step", "died"):
                raise Untested(f"{self.node}: {self} could not do the step {step}: {record['message']}.")
        return record

    def confirm_alive(self) -> None:
        """Read the pod again, and raise Untested if it has ended or is being deleted."""
        pod = self._cluster.get(POD, self.name, NAMESPACE)
        self._update([pod] if pod else [])
        self._raise_if_ended()

    def _await_record(self, index: int) -> Tree:
        seconds = self._timeouts.step
        deadline = Deadline(seconds, self._cluster.retry_policy)
        last_line = ""
        while deadline.left():
            try:
                for line in self._log_lines():
                    record = probe_log.parse(line)
                    if record and record.get("index") == index:
                        return record
                    last_line = line.strip()[:200] or last_line
                    if not deadline.left():
                        break
            except ApiError as error:
                if error.status == 403:
                    raise
                last_line = f"no log: {error.message}"
            with suppress(TimedOut):  # the log ends a moment before the pod's status says why
                self._wait("the pod to end", self._still_running, 0.5)
        last_seen = f"{describe(self.pod)}, and the log's last line was {last_line!r}"
        has_opened = any(step.startswith("open") for step in self._steps[:index])
        next_step = _STOPS_ANSWERING if has_opened else _NEVER_ANSWERS
        raise TimedOut(f"{self} on {self.node} to answer {self._steps[index]}", seconds, last_seen, next_step)

    def _log_lines(self) -> Iterator[str]:
        """Yield the rest of the log stream that the last step left open, and then the log from its first line."""
        # A new stream costs two TLS handshakes. `yield from` would close it when the caller has its record.
        for line in self._log:
            yield line
        quiet = min(_QUIET_SECONDS, self._timeouts.step)
        self._log = self._cluster.follow_logs(self.name, NAMESPACE, seconds=quiet, container=self._container)
        for line in self._log:
            yield line

    def _wait(self, what: str, obstacle: Callable[[], str | None], seconds: float) -> None:
        def observe(pods: list[Tree]) -> str | None:
            self._update(pods)
            return obstacle()

        fields = f"metadata.name={self.name}"
        wait_for(self._cluster, what, observe, POD, NAMESPACE, fields=fields, seconds=seconds)

    def _update(self, pods: list[Tree]) -> None:
        if not pods or objects.is_deleting(pods[0]):
            raise NoFreeGpu(f"{self} was evicted or deleted during the check.")
        self.pod = pods[0]

    def _still_running(self) -> str:
        self._raise_if_ended()
        return describe(self.pod)

    def _raise_if_ended(self) -> None:
        # A mesh's proxy keeps the pod Running after the probe has ended.
        is_for_good = dig(self.pod, "spec.restartPolicy") == "Never"
        if not (has_ended(self.pod) or (is_for_good and "exitCode" in container_state(self.pod))):
            return
        tail = ""
        with suppress(ApiError):
            tail = self._cluster.logs(self.name, NAMESPACE, container=self._container, tail=3).strip()[-300:]
        raise Untested(
            f"{self.node}: {self} ended early ({describe(self.pod)}). Its log ends: {tail!r}",
            _after_early_end(container_state(self.pod)),
        )

    def _cannot_find_python(self) -> bool:
        return EXECUTABLE_NOT_FOUND in container_state(self.pod).get("message", "")


class ProbeProcess:
    """This is a child process of a pod's probe. It takes the same steps."""

    def __init__(self, pod: ProbePod, number: int, device: int, bare: bool) -> None:
        self._pod, self._number, self._is_alive = pod, number, True
        self.name, self._ordinal = pod.name, device
        self.device = self.step(f"open:device={device},bare={int(bare)}")

    def __str__(self) -> str:
        return f"a process in {self._pod}"

    def step(self, step: str) -> Tree:
        return self._pod.step(f"{step}{',' if ':' in step else ':'}process={self._number}")

    def kill(self) -> None:
        """Send SIGKILL, and return when the process and any worker that it forked are gone."""
        self._end("kill")

    def exit(self) -> None:
        """Have the process end normally, and return when it is gone."""
        self._end("exit")

    def exec(self) -> None:
        """Have the process replace its program with a new probe, which opens the same GPU."""
        self.step("exec")
        self.device = self.step(f"open:device={self._ordinal}")

    def _end(self, step: str) -> None:
        if self._is_alive:
            self._is_alive = False
            self.step(step)
