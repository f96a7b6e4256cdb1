"""The `nvidia` runtime handler: runc, after the container's GPUs have been added to its bundle.

Like NVIDIA's runtime it goes by NVIDIA_VISIBLE_DEVICES alone, and it has something to inject only while
the driver and toolkit pods run.
"""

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
        f'case " $* " in *" create "*) PYTHONPATH={root} {python} -m tests.rig.runtime "$@" || exit;; esac\n'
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


def _inject(spec: dict[str, Any], container: str) -> None:
    settings = Settings.load(_SETTINGS)
    variables = dict(variable.split("=", 1) for variable in spec["process"].get("env", []))
    gpus = visible_gpus(variables.get("NVIDIA_VISIBLE_DEVICES", ""), settings.gpu_uuids)
    if not (gpus and TOOLKIT_FILE.exists()):
        return
    if not VERSION_FILE.exists():
        raise ValueError("driver not loaded")
    search_path = filter(None, [str(_LIBRARIES_IN_CONTAINER), variables.get("LD_LIBRARY_PATH")])
    variables |= environment(_CARDS_IN_CONTAINER, gpus, container) | {
        "LD_LIBRARY_PATH": ":".join(search_path),
        "SIM_NVML_DRIVER": VERSION_FILE.read_text(),
        "SIM_NVML_NAME": settings.gpu_name + SIMULATED_MARK,
        "SIM_NVML_MEMORY_MIB": str(settings.gpu_memory_mib),
    }
    spec["process"]["env"] = [f"{name}={value}" for name, value in variables.items()]
    spec["mounts"].append(_bind(LIBRARIES, _LIBRARIES_IN_CONTAINER, "ro"))
    spec["mounts"] += [_bind(_CARDS / uuid, _CARDS_IN_CONTAINER / uuid, "rw") for uuid in gpus]


def _bind(source: Path, destination: Path, access: str) -> dict[str, Any]:
    options = ["bind", "rprivate", access]
    return {"type": "bind", "source": str(source), "destination": str(destination), "options": options}


def _before_create(arguments: list[str]) -> None:
    config = Path(arguments[arguments.index("--bundle") + 1], "config.json")
    spec = json.loads(config.read_text())
    try:
        _inject(spec, container=arguments[-1])
    except ValueError as error:
        # containerd takes the reason for a failed start from runc's log.
        log = Path(arguments[arguments.index("--log") + 1])
        log.write_text(json.dumps({"level": "error", "msg": f"simulated NVIDIA runtime: {error}"}))
        sys.exit(1)
    config.write_text(json.dumps(spec))


if __name__ == "__main__":
    _before_create(sys.argv[1:])
