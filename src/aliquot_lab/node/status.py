"""Builds the status that a kubelet reports for a pod."""

from dataclasses import dataclass, field

from aliquot_lab.kube.objects import Json, compact, condition, dig, now
from aliquot_lab.node.container import Container
from aliquot_lab.node.logs import Log


@dataclass
class ContainerState:
    """One of a pod's containers, over all its runs."""

    spec: Json
    is_init: bool
    state: Json
    gpus: list[str] = field(default_factory=list)
    last_state: Json = field(default_factory=dict)
    logs: list[Log] = field(default_factory=list)
    runs: int = 0
    probe_passed: bool = False
    container_id: str = ""
    running: Container | None = None

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @property
    def is_sidecar(self) -> bool:
        return self.is_init and self.spec.get("restartPolicy") == "Always"

    @property
    def must_complete(self) -> bool:
        return self.is_init and not self.is_sidecar

    @property
    def exit_code(self) -> int | None:
        code: int | None = dig(self.state, "terminated", "exitCode")
        return code

    @property
    def ready(self) -> bool:
        if self.must_complete:
            return self.exit_code == 0
        has_probe = "readinessProbe" in self.spec or "startupProbe" in self.spec
        return "running" in self.state and (self.probe_passed or not has_probe)

    def wait(self, reason: str, message: str = "") -> None:
        if "terminated" in self.state:
            self.last_state = self.state
        self.state = {"waiting": compact({"reason": reason, "message": message})}

    def begin(self, container_id: str) -> Log:
        self.container_id, self.probe_passed = container_id, False
        self.runs += 1
        self.state = {"running": {"startedAt": now()}}
        self.logs = [*self.logs[-1:], Log()]
        return self.logs[-1]

    def end(self, exit_code: int, reason: str = "", message: str = "") -> None:
        outcome = {
            "exitCode": exit_code,
            "reason": reason or ("Error" if exit_code else "Completed"),
            "message": message,
            "startedAt": self.state["running"]["startedAt"],
            "finishedAt": now(),
            "containerID": f"containerd://{self.container_id}",
        }
        self.state, self.running = {"terminated": compact(outcome)}, None
        self.logs[-1].close()

    def status(self) -> Json:
        return {
            "name": self.name,
            "image": self.spec["image"],
            "imageID": self.spec["image"] if self.runs else "",
            "containerID": self.container_id and f"containerd://{self.container_id}",
            "state": self.state,
            "lastState": self.last_state,
            "ready": self.ready,
            "started": "running" in self.state,
            "restartCount": max(0, self.runs - 1),
        }


def pod_status(pod: Json, slots: list[ContainerState], final_phase: str, has_sandbox: bool) -> Json:
    inits, mains = [slot for slot in slots if slot.is_init], [slot for slot in slots if not slot.is_init]
    phase = final_phase or ("Running" if all(slot.runs for slot in mains) else "Pending")
    incomplete = " ".join(slot.name for slot in inits if slot.must_complete and not slot.ready)
    unready = " ".join(slot.name for slot in slots if not slot.must_complete and not slot.ready)
    uninitialised = not_ready = ("", "")
    if incomplete:
        uninitialised = "ContainersNotInitialized", f"containers with incomplete status: [{incomplete}]"
    if final_phase:
        not_ready = "PodCompleted" if final_phase == "Succeeded" else "PodFailed", ""
    elif unready:
        not_ready = "ContainersNotReady", f"containers with unready status: [{unready}]"
    return {
        "phase": phase,
        "conditions": [
            condition(pod, "PodReadyToStartContainers", has_sandbox and not final_phase),
            condition(pod, "Initialized", not incomplete, *uninitialised),
            condition(pod, "Ready", not not_ready[0], *not_ready),
            condition(pod, "ContainersReady", not not_ready[0], *not_ready),
            condition(pod, "PodScheduled", True),
        ],
        "initContainerStatuses": [slot.status() for slot in inits],
        "containerStatuses": [slot.status() for slot in mains],
    }
