"""The options of `aliquot lab`."""

from argparse import ArgumentParser
from pathlib import Path

from aliquot.cli.arguments.shared import subcommands


def add_lab(
    lab: ArgumentParser, folder: ArgumentParser, stack: ArgumentParser, as_json: ArgumentParser
) -> None:
    action = subcommands(lab, "action", required=True)
    up = action("up", folder, stack, as_json)
    up.add_argument(
        "--gpu-nodes", type=int, default=1, metavar="N", help="the number of GPU nodes; default: %(default)s"
    )
    up.add_argument(
        "--gpus",
        type=int,
        default=2,
        metavar="N",
        help="the number of GPUs in each of them; default: %(default)s",
    )
    up.add_argument(
        "--helm", type=int, choices=(3, 4), default=4, help="Helm's major version; default: %(default)s"
    )
    up.add_argument(
        "--libvgpu",
        type=Path,
        metavar="FILE",
        help="in the mode HamiCore, enforce limits with this real libvgpu.so instead of a simulated one",
    )
    up.add_argument(
        "--node-admission",
        action="store_true",
        help="start the GPU nodes closed, until `aliquot nodes admit` opens them",
    )
    up.add_argument(
        "--reword",
        action="store_true",
        help="scramble the simulated components' messages with ROT13, to test that nothing depends on their wording",
    )
    action("down", folder, as_json)
    fault = action("fault", as_json)
    fault.add_argument(
        "name", nargs="?", metavar="FAULT", help="the fault to inject; leave it out to list them all"
    )
    fault.add_argument("--dir", type=Path, help="the folder that holds the lab")
    fault.add_argument("--node", help="break only this node")
    fault.add_argument("--clear", action="store_true", help="undo every fault")
