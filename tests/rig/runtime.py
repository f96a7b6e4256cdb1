"""The `nvidia` runtime handler: runc, after the container's GPUs have been added to its bundle.

Like NVIDIA's runtime it goes by NVIDIA_VISIBLE_DEVICES alone, and it has something to inject only while
the driver and toolkit pods run.
"""

import contextlib
import json
import shlex
import sys
from pathlib import Path
from typing import Any

from aliquot_lab.cuda.cards import SIMULATED_MARK, create_card
from aliquot_lab.cuda.runtime import environment
from tests.rig import host
from tests.rig.operands.driver import LIBRARIES, TOOLKIT_FILE, VERSION_FILE
from tests.rig.settings import Settings

_HOME = Path("/var/lib/simulated-gpus")
_CARDS = _HOME / "cards"
_SETTINGS = _HOME / "settings.json"
_CARDS_IN_CONTAINER = Path("/run/simulated-gpus/cards")
_LIBRARIES_IN_CONTAINER = Path("/run/simulated-gpus/lib")


def install(settings: Settings) -> Path:
    """Put the cards in the node, and return the program that containerd calls in place of runc."""
    for uuid in settings.gpu_uuids:
        create_card(_CARDS, uuid, settings.gpu_name, settings.gpu_memory_mib)
    settings.save(_SETTINGS)
    root, python, runc = (
        shlex.quote(str(path)) for path in (Path(__file__).parents[2], sys.executable, host.program("runc"))
    )
    handler = _HOME / "nvidia-container-runtime"
    handler.write_text(
        "#!/bin/sh\n"
        'case " $* " in *" create "* | *" exec "*)\n'
        f'    PYTHONPATH={root} {python} -m tests.rig.runtime "$@" || exit\n'
        "esac\n"
        f'exec {runc} "$@"\n'
    )
    handler.chmod(0o755)
    return handler


def visible_gpus(request: str, uuids: list[str]) -> list[str]:
    """The cards that a value of NVIDIA_VISIBLE_DEVICES names, by UUID or by index."""
    if request in ("", "void", "none"):
        return []
    if request == "all":
        return uuids
    known = {name: uuid for index, uuid in enumerate(uuids) for name in (uuid, str(index))}
    if unknown := [name for name in request.split(",") if name not in known]:
        raise ValueError(f"unknown device: {', '.join(unknown)}")
    return [known[name] for name in request.split(",")]


def _show_gpus(process: dict[str, Any], container: str) -> list[str]:
    """Add to a process's environment what the stand-in libraries read, and return its cards."""
    settings = Settings.load(_SETTINGS)
    variables = dict(variable.split("=", 1) for variable in process.get("env", []))
    gpus = visible_gpus(variables.get("NVIDIA_VISIBLE_DEVICES", ""), settings.gpu_uuids)
    if not (gpus and TOOLKIT_FILE.exists()):
        return []
    if not VERSION_FILE.exists():
        raise ValueError("driver not loaded")
    search_path = filter(None, [str(_LIBRARIES_IN_CONTAINER), variables.get("LD_LIBRARY_PATH")])
    variables |= environment(_CARDS_IN_CONTAINER, gpus, container) | {
        "LD_LIBRARY_PATH": ":".join(search_path),
        "SIM_NVML_DRIVER": VERSION_FILE.read_text(),
        "SIM_NVML_NAME": settings.gpu_name + SIMULATED_MARK,
        "SIM_NVML_MEMORY_MIB": str(settings.gpu_memory_mib),
    }
    process["env"] = [f"{name}={value}" for name, value in variables.items()]
    return gpus


def _bind(source: Path, destination: Path, access: str) -> dict[str, Any]:
    options = ["bind", "rprivate", access]
    return {"type": "bind", "source": str(source), "destination": str(destination), "options": options}


def _option(arguments: list[str], name: str) -> Path:
    return Path(arguments[arguments.index(name) + 1])


def _before_create(arguments: list[str]) -> None:
    config = _option(arguments, "--bundle") / "config.json"
    spec = json.loads(config.read_text())
    try:
        gpus = _show_gpus(spec["process"], container=arguments[-1])
    except ValueError as error:
        # containerd takes the reason for a failed start from runc's log.
        entry = {"level": "error", "msg": f"simulated NVIDIA runtime: {error}"}
        _option(arguments, "--log").write_text(json.dumps(entry))
        sys.exit(1)
    if gpus:
        spec["mounts"].append(_bind(LIBRARIES, _LIBRARIES_IN_CONTAINER, "ro"))
        spec["mounts"] += [_bind(_CARDS / uuid, _CARDS_IN_CONTAINER / uuid, "rw") for uuid in gpus]
        config.write_text(json.dumps(spec))


def _before_exec(arguments: list[str]) -> None:
    """containerd describes an exec from its own copy of the container, which lacks our variables."""
    description = _option(arguments, "--process")
    process = json.loads(description.read_text())
    with contextlib.suppress(ValueError):  # A container outlives its driver, and can still be entered.
        _show_gpus(process, container=arguments[-1])
    description.write_text(json.dumps(process))


if __name__ == "__main__":
    prepare = _before_create if "create" in sys.argv else _before_exec
    prepare(sys.argv[1:])
