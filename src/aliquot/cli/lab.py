"""`aliquot lab` starts, breaks and stops a throw-away cluster with simulated GPUs."""

import shlex
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aliquot.cli.output import print_progress, print_result
from aliquot.cluster.node_admission import TAINT_EFFECT
from aliquot.errors import InputError
from aliquot.model import exit_codes
from aliquot.model.modes import Mode
from aliquot.model.spec import ADMISSION_TAINT
from aliquot.resources import CONFORMANCE, PLAYBOOKS
from aliquot.upstream import pins
from aliquot.util.wording import did_you_mean
from aliquot_lab import lifecycle
from aliquot_lab.faults import FAULTS


def run(arguments: Namespace) -> int:
    with lab_errors():
        result, text = {"up": _up, "down": _down, "fault": _fault}[arguments.action](arguments)
    print_result(arguments, result, text)
    return exit_codes.OK


@contextmanager
def lab_errors() -> Iterator[None]:
    """Turn the lab's errors into InputError, which is printed without a traceback."""
    try:
        yield
    except lifecycle.LabError as error:
        raise InputError(str(error)) from None


def chosen_stack(arguments: Namespace) -> tuple[str, Mode]:
    """Return the pin set and the mode, checked against each other before any lab starts."""
    mode = pins.load(arguments.pins, Path.cwd()).choose_mode(arguments.mode)
    return pins.absolute(arguments.pins), mode


def progress(line: str) -> None:
    print_progress(f"  {line}")


def _up(arguments: Namespace) -> tuple[object, str]:
    pin_set, mode = chosen_stack(arguments)
    if arguments.gpu_nodes < 0 or arguments.gpus < 1:
        raise InputError("--gpu-nodes must be at least 0, and --gpus at least 1.")
    taints = [f"{ADMISSION_TAINT}:{TAINT_EFFECT}"] if arguments.node_admission else []
    gpu_nodes = [
        lifecycle.NodeShape(f"gpu-{n + 1}", gpus=arguments.gpus, taints=taints)
        for n in range(arguments.gpu_nodes)
    ]
    nodes = [lifecycle.NodeShape("cpu-1"), *gpu_nodes]
    lab = lifecycle.up(
        arguments.dir,
        mode=mode.value,
        pins=pin_set,
        nodes=nodes,
        helm=arguments.helm,
        reword=arguments.reword,
        progress=progress,
        libvgpu=arguments.libvgpu,
        variables={"aliquot_node_admission": True} if arguments.node_admission else {},
    )
    inventory, folder = shlex.quote(str(lab.inventory)), shlex.quote(str(lab.directory))
    admit = f"  aliquot nodes admit -i {inventory} --cluster lab\n" if arguments.node_admission else ""
    text = (
        f"An empty cluster with simulated GPUs is up. Next:\n"
        f"  ansible-playbook -i {inventory} {shlex.quote(str(PLAYBOOKS / 'site.yml'))}\n"
        f"{admit}  pytest {shlex.quote(str(CONFORMANCE))} --ansible-inventory {inventory} "
        "--cluster lab --report-dir reports/lab\n"
        f"  aliquot lab down --dir {folder}"
    )
    return {"inventory": str(lab.inventory), "kubeconfig": str(lab.kubeconfig), "bin": str(lab.bin)}, text


def _down(arguments: Namespace) -> tuple[object, str]:
    was_running = lifecycle.down(arguments.dir)
    return {"was_running": was_running}, "The lab is down." if was_running else "The lab was not running."


def _fault(arguments: Namespace) -> tuple[object, str]:
    if not arguments.name and not arguments.clear:
        width = max(map(len, FAULTS))
        return dict(FAULTS), "\n".join(f"{name:{width}}  {what}" for name, what in FAULTS.items())
    if arguments.name and arguments.name not in FAULTS:
        hint = did_you_mean(arguments.name, FAULTS)
        raise InputError(f"there is no fault {arguments.name}.{hint} `aliquot lab fault` lists them.")
    if arguments.dir is None:
        raise InputError("name the lab's folder with --dir.")
    lab = lifecycle.find(arguments.dir)
    lines = []
    if arguments.clear:
        lab.clear_faults()
        lines.append("Every fault is undone.")
    if arguments.name:
        lab.inject(arguments.name, arguments.node)
        lines.append(f"Injected {arguments.name}: {FAULTS[arguments.name]}")
    return {"cleared": arguments.clear, "injected": arguments.name}, "\n".join(lines)
