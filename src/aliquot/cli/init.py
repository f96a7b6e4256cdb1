"""`aliquot init` writes a starter inventory."""

import json
import re
import shlex
from argparse import Namespace
from pathlib import Path

from aliquot.cli.output import print_result
from aliquot.errors import InputError
from aliquot.model import exit_codes
from aliquot.upstream import pins

_HOSTS = """\
---
# Each host is one cluster. `ansible-doc -t role aliquot.gpu.preflight` lists every variable.
gpu_clusters:
  hosts:
    {name}:  # Recorded on the cluster at the first install. A run under another name is refused.
      aliquot_context: {context}  # The current context is never used.
      # aliquot_kubeconfig: ~/.kube/config
  vars:
    aliquot_pins: {pins}  # `aliquot pins` lists the sets.
    aliquot_sharing_mode: {mode}  # Or {other_modes}.

    # Pods choose a leaf queue with the label kai.scheduler/queue. A limit that is left out is unlimited.
    aliquot_queues: []
    #   - {{name: vision, namespaces: [vision], gpu: {{quota: 2.5, limit: 4}}}}

    # Declare pools if GPU nodes have taints of your own, scale from zero, or are not all to be shared.
    # aliquot_pools:
    #   - {{name: shared, kind: fractional, selector: {{example.dev/node-type: gpu-shared}}}}
"""
_SETTINGS = """\
[defaults]
inventory = hosts.yml
callback_result_format = yaml
display_skipped_hosts = false
duplicate_dict_key = error

[inventory]
any_unparsed_is_failed = true
"""
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")


def run(arguments: Namespace) -> int:
    folder: Path = arguments.folder
    files = {folder / "hosts.yml": _inventory(arguments)}
    if not (folder / "ansible.cfg").exists():
        files[folder / "ansible.cfg"] = _SETTINGS
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise InputError(
            f"cannot create {error.filename}: {error.strerror}. Choose another folder."
        ) from None
    text = (
        f"Wrote {' and '.join(map(str, files))}. Next:\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  aliquot validate -i hosts.yml\n"
        "  ansible-playbook -i hosts.yml aliquot.gpu.site --check --diff"
    )
    print_result(arguments, {"files": list(map(str, files))}, text)
    return exit_codes.OK


def _inventory(arguments: Namespace) -> str:
    name = arguments.name or re.split(r"[/:@]", arguments.context)[-1]  # EKS and kubeadm put the cluster last
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} is not a valid name for a cluster. Give --name, in letters, digits and . _ -"
        )
    if not arguments.context.isprintable() or not arguments.context:
        raise InputError(f"{arguments.context!r} is not the name of a kubeconfig context.")
    pin_set = pins.load(arguments.pins, Path.cwd())
    mode = pin_set.choose_mode(arguments.mode)
    return _HOSTS.format(
        name=_yaml_string(name),
        context=_yaml_string(arguments.context),
        pins=_yaml_string(pins.absolute(arguments.pins)),
        mode=mode,
        other_modes=", ".join(each for each in reversed(pin_set.modes) if each is not mode),
    )


def _yaml_string(value: str) -> str:
    """Return the text as YAML that Ansible reads back the same, without templating it."""
    return f"{'!unsafe ' * ('{' in value)}{json.dumps(value, ensure_ascii=False)}"
