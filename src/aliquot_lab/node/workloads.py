"""Runs tenants' containers: Python as a real process, anything else as a model of its lifetime."""

import asyncio
import os
import re
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, STDOUT
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aliquot_lab.kube.signal import forever
from aliquot_lab.node.container import Container
from aliquot_lab.node.host_files import DRIVER_FOLDER

PYTHON = Path(sys.executable).resolve()
LONGEST_LINE = 2**22


async def placeholder(container: Container) -> int | None:
    """Act out ``sleep SECONDS``, ``true`` or ``false``. Any other command runs until it is stopped."""
    container.mark_ready()
    match container.argv:
        case ["true" | "false" as command]:
            return int(command == "false")
        case ["sleep", seconds] if re.fullmatch(r"[0-9]+(\.[0-9]+)?", seconds):
            await asyncio.sleep(float(seconds))
        case _:
            await forever()
    return 0


async def python(container: Container) -> int | None:
    """Run the host's Python, with mount paths rewritten to the folders that stand for them."""
    if not container.argv or not re.fullmatch(r"python[0-9.]*", Path(container.argv[0]).name):
        return await placeholder(container)
    localise = _path_rewriter({DRIVER_FOLDER: container.host.path(DRIVER_FOLDER)} | container.mounts)
    container.scratch.mkdir(parents=True, exist_ok=True)
    temporary = container.mounts.get("/tmp", container.scratch)
    env = {"PATH": os.defpath, "HOME": str(container.scratch), "TMPDIR": str(temporary), "LANG": "C.UTF-8"}
    env |= {name: localise(value) for name, value in container.env.items()}
    env |= container.gpus.environment(container.host, container.id, container.scratch)
    async with _process_group() as group:
        process = await asyncio.create_subprocess_exec(
            PYTHON,
            "-I",
            *map(localise, container.argv[1:]),
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            env=env,
            cwd=container.scratch,
            process_group=group,
            limit=LONGEST_LINE,
        )
        container.terminate = lambda: _terminate_as_init(process.pid)
        container.mark_ready()
        copying = asyncio.create_task(_copy_output(process, container.relay or container.log))
        # `wait` would also wait for children that hold the pipe, and those die only with the group.
        await _exit_of(process)
    await copying
    code = await process.wait()
    return 128 - code if code < 0 else code


@asynccontextmanager
async def _process_group() -> AsyncIterator[int]:
    """Yield a process group that is killed when the block ends, or when this process dies in any way."""
    keeper = await asyncio.create_subprocess_exec(
        "/bin/sh", "-c", "read _; kill -s KILL 0", stdin=PIPE, stdout=DEVNULL, process_group=0
    )
    try:
        yield keeper.pid
    finally:
        with suppress(ProcessLookupError):
            os.killpg(keeper.pid, signal.SIGKILL)
        await keeper.wait()


async def _exit_of(process: asyncio.subprocess.Process) -> None:
    while process.returncode is None:
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await process.wait()


async def _copy_output(process: asyncio.subprocess.Process, log: Callable[[str], None]) -> None:
    assert process.stdout is not None
    while not process.stdout.at_eof():
        try:
            if line := await process.stdout.readline():
                log(line.decode(errors="replace").removesuffix("\n"))
        except ValueError:
            log(f"(a line of more than {LONGEST_LINE} bytes was dropped)")


def _terminate_as_init(pid: int) -> None:
    """Send SIGTERM only if the process has a handler, as the kernel does for a container's first one."""
    with suppress(OSError):
        caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())
        if not caught or int(caught[1], 16) >> (signal.SIGTERM - 1) & 1:
            os.kill(pid, signal.SIGTERM)


def _path_rewriter(mounts: dict[str, Path]) -> Callable[[str], str]:
    if not mounts:
        return str
    longest_first = "|".join(map(re.escape, sorted(mounts, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w./-])({longest_first})(?![\w.-])")
    return lambda text: pattern.sub(lambda match: str(mounts[match[1]]), text)
