"""Takes one pod through its life on a node."""

import asyncio
import logging
import secrets
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aliquot_lab.kube.client import ApiError
from aliquot_lab.kube.kinds import RUNTIME_CLASS
from aliquot_lab.kube.objects import Json, age_seconds, dig, is_deleting, name_of, now, uid_of
from aliquot_lab.kube.signal import Signal, first, listening, until
from aliquot_lab.layout import LOOPBACK
from aliquot_lab.node import environment, gpus
from aliquot_lab.node.container import Cluster, Container, Image, Program
from aliquot_lab.node.host import CannotCreate, Creation, Grant, Host, RunningContainer
from aliquot_lab.node.status import ContainerState, pod_status
from aliquot_lab.node.volumes import Volumes

FIRST_BACK_OFF_SECONDS, LAST_BACK_OFF_SECONDS = 1.0, 10.0
KILLED = 137
logger = logging.getLogger(__name__)


class PodWorker:
    """Runs one pod's containers, and reports the pod's status."""

    def __init__(self, cluster: Cluster, host: Host, pod: Json, address: str) -> None:
        self.pod = pod
        inits = pod["spec"].get("initContainers", [])
        reason = "PodInitializing" if inits else "ContainerCreating"
        self.slots = [
            ContainerState(spec, is_init, {"waiting": {"reason": reason}})
            for is_init, specs in ((True, inits), (False, pod["spec"]["containers"]))
            for spec in specs
        ]
        self.final_phase = ""
        self.gone = False
        self._cluster, self._host = cluster, host
        self._directory = host.directory / "pods" / uid_of(pod)
        self._volumes = Volumes(host, pod, self._directory)
        self._facts: Json = {"hostIP": LOOPBACK, "podIP": address, "startTime": now()}
        self._has_sandbox = self._stopping = False
        self._published: Json = {}
        self._changed, self._updated = Signal(), Signal()

    @property
    def devices(self) -> list[str]:
        """The devices that the pod holds. An init container's devices are used again by the others."""
        mains = [uuid for slot in self.slots if not slot.is_init for uuid in slot.gpus]
        return max([mains, *(slot.gpus for slot in self.slots if slot.is_init)], key=len)

    def update(self, pod: Json | None) -> None:
        """Take the pod's latest version, or None once it has left the API."""
        if pod is not self.pod:
            self.pod, self.gone = pod or self.pod, pod is None
            if self._has_sandbox and not self.gone:
                self._volumes.refresh(self.pod)
            self._updated.fire()

    def fail(self, reason: str, message: str) -> None:
        self.final_phase = "Failed"
        self._facts |= {"reason": reason, "message": message}

    async def run(self) -> None:
        """Return when the pod has left the API."""
        reporting = asyncio.create_task(
            self._cluster.store.control(self._report, [self._changed], self._note)
        )
        try:
            if not self.final_phase:
                await self._live()
            await until(lambda: self.gone or is_deleting(self.pod), self._updated)
            self._changed.fire()
            await until(lambda: self.gone, self._updated)
        finally:
            reporting.cancel()
            shutil.rmtree(self._directory, ignore_errors=True)

    async def _live(self) -> None:
        work = asyncio.create_task(self._run_containers())
        work.add_done_callback(lambda _: self._updated.fire())
        try:
            expired = await self._await_end(work)
            await self._stop_gracefully()
        finally:
            work.cancel()
            with suppress(asyncio.CancelledError):
                await work
        succeeded = all(slot.exit_code == 0 for slot in self.slots if not slot.is_sidecar)
        self.final_phase = "Succeeded" if succeeded else "Failed"
        if expired:
            self.fail("DeadlineExceeded", "Pod was active on the node longer than the specified deadline")
        self._changed.fire()

    async def _await_end(self, work: asyncio.Task[None]) -> bool:
        """Wait until the containers are done or must stop. True means that the deadline passed."""
        with listening(self._updated) as updated:
            while not (work.done() or self.gone or is_deleting(self.pod)):
                deadline = self.pod["spec"].get("activeDeadlineSeconds")
                try:
                    async with asyncio.timeout(deadline and deadline - age_seconds(self._facts["startTime"])):
                        await updated.wait()
                except TimeoutError:
                    return True
                updated.clear()
        return False

    async def _stop_gracefully(self) -> None:
        self._stopping = True
        usual = self.pod["spec"].get("terminationGracePeriodSeconds", 30)
        grace = dig(self.pod, "metadata", "deletionGracePeriodSeconds", default=usual)
        graceful = [slot for slot in self.slots if slot.running and slot.running.terminate]
        for slot in graceful:
            if slot.running and slot.running.terminate:
                slot.running.terminate()
        with suppress(TimeoutError):
            async with asyncio.timeout(grace):
                await until(
                    lambda: self.gone or not any(slot.running for slot in graceful),
                    self._changed,
                    self._updated,
                )

    async def _run_containers(self) -> None:
        await self._keep_trying(self._make_sandbox)
        async with asyncio.TaskGroup() as group:
            sidecars, mains = [], []
            for slot in self.slots:
                if slot.is_sidecar:
                    sidecars.append(group.create_task(self._keep_running(slot)))
                    await self._await_start(slot)
                elif not slot.is_init:
                    mains.append(group.create_task(self._keep_running(slot)))
                elif await self._keep_running(slot) != 0:
                    break
            await asyncio.gather(*mains)
            for sidecar in sidecars:
                sidecar.cancel()

    async def _await_start(self, sidecar: ContainerState) -> None:
        """Wait for a sidecar's first start, as the kubelet does before it starts the next container."""
        await until(lambda: sidecar.runs > 0, self._changed)

    async def _make_sandbox(self) -> None:
        await self._volumes.set_up(self._cluster.api, self.pod)
        if not self._host.has_handler(self._handler):
            message = f'Failed to create pod sandbox: no runtime for "{self._handler}" is configured'
            raise CannotCreate("FailedCreatePodSandBox", message)
        self._volumes.refresh(self.pod)
        self._has_sandbox = True

    @property
    def _handler(self) -> str:
        name = self.pod["spec"].get("runtimeClassName", "")
        return str(dig(self._cluster.store.get(RUNTIME_CLASS, name), "handler", default=name))

    async def _keep_running(self, slot: ContainerState) -> int | None:
        """Run a container, and again for as long as the restart policy asks."""
        policy = "Always" if slot.is_sidecar else self.pod["spec"]["restartPolicy"]
        back_off = FIRST_BACK_OFF_SECONDS
        while True:
            await self._keep_trying(lambda: self._run_once(slot), slot)
            succeeded_for_good = slot.exit_code == 0 and (policy == "OnFailure" or slot.must_complete)
            if self._stopping or policy == "Never" or succeeded_for_good:
                return slot.exit_code
            slot.wait("CrashLoopBackOff", f"back-off {back_off:.0f}s restarting failed container={slot.name}")
            await self._warn("BackOff", f"Back-off restarting failed container {slot.name}", slot.runs == 1)
            await asyncio.sleep(back_off)
            back_off = min(2 * back_off, LAST_BACK_OFF_SECONDS)

    async def _keep_trying(
        self, step: Callable[[], Awaitable[None]], slot: ContainerState | None = None
    ) -> None:
        """Repeat a step until nothing is missing. The obstacle shows as an event, and on the container."""
        last_reported, pause = "", 0.25
        with listening(self._host.changed) as host_changed:
            while True:
                try:
                    return await step()
                except ApiError as error:
                    self._note(str(error))
                except CannotCreate as obstacle:
                    if slot:
                        slot.wait(obstacle.reason, str(obstacle))
                        self._changed.fire()
                    await self._warn(
                        "Failed" if slot else obstacle.reason, str(obstacle), last_reported != str(obstacle)
                    )
                    last_reported = str(obstacle)
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await host_changed.wait()
                host_changed.clear()
                pause = min(2 * pause, LAST_BACK_OFF_SECONDS)

    async def _run_once(self, slot: ContainerState) -> None:
        image = Image.parse(slot.spec["image"])
        if not (program := self._cluster.pull(image)):
            raise CannotCreate("ImagePullBackOff", f'Failed to pull image "{slot.spec["image"]}": not found')
        env = await environment.resolve(self._cluster.api, self.pod | {"status": self._facts}, slot.spec)
        argv = [
            environment.expand(word, env) for key in ("command", "args") for word in slot.spec.get(key, [])
        ]
        if image.is_a("nvidia/cuda") and not slot.gpus:
            env.setdefault(gpus.VISIBLE, "all")  # NVIDIA's images set it.
        creation = Creation(self.pod, slot.spec, env, is_restart=slot.runs > 0)
        try:
            granted = gpus.grant(self._host, creation, self._handler, slot.gpus)
        except gpus.StartError as error:
            slot.begin(secrets.token_hex(32)).write(str(error))
            slot.end(error.exit_code, "StartError" if error.exit_code == 128 else "Error", str(error))
        else:
            container = self._start(slot, image, argv, env, granted)
            await self._execute(slot, program, container, RunningContainer(container.id, creation, granted))
        self._changed.fire()

    def _start(
        self, slot: ContainerState, image: Image, argv: list[str], env: dict[str, str], granted: Grant
    ) -> Container:
        def mark_ready() -> None:
            slot.probe_passed = True
            self._changed.fire()

        def say(line: str) -> None:
            log.write(self._cluster.api.wording.of_text(line))

        log = slot.begin(secrets.token_hex(32))
        if granted.loader_output:
            say(granted.loader_output)
        slot.running = Container(
            cluster=self._cluster,
            host=self._host,
            pod=self.pod,
            image=image,
            id=slot.container_id,
            argv=argv,
            env=env,
            mounts=self._volumes.mounts(slot.spec),
            scratch=self._directory / "containers" / slot.name,
            gpus=granted,
            log=say,
            relay=log.write,
            mark_ready=mark_ready,
        )
        self._changed.fire()
        return slot.running

    async def _execute(
        self, slot: ContainerState, program: Program, container: Container, running: RunningContainer
    ) -> None:
        async def killed() -> int | None:
            await running.stopped.wait()
            return KILLED

        self._host.containers.append(running)
        try:
            exit_code = await first(program(container), killed())
            slot.end(exit_code or 0)
        except asyncio.CancelledError:
            slot.end(KILLED)
            raise
        except Exception as error:  # A stand-in that crashes takes down its container, not the lab.
            logger.exception("%s/%s crashed", name_of(self.pod), slot.name)
            container.log(f"fatal: {error!r}")
            slot.end(1)
        finally:
            self._host.containers.remove(running)

    async def _report(self) -> None:
        if self.gone:
            return
        status = self._facts | pod_status(self.pod, self.slots, self.final_phase, self._has_sandbox)
        if status != self._published:
            await self._cluster.api.patch_status(self.pod, status)
            self._published = status
        if status["phase"] == self.final_phase and is_deleting(self.pod):
            await self._cluster.api.delete(self.pod, immediately=True)

    async def _warn(self, reason: str, message: str, is_news: bool) -> None:
        if is_news:
            await self._cluster.api.record(self.pod, reason, message, warning=True)

    def _note(self, message: str) -> None:
        logger.info("pod %s: %s", name_of(self.pod), message)
