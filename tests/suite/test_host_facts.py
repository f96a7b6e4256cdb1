"""What facts.sh reads of a host's toolkit and CDI specifications, on a folder that stands for the host."""

import subprocess

import pytest

from aliquot.resources import CONFORMANCE

OWN_NAME = "k8s.device-plugin.nvidia.com-gpu.json"
PLAIN = '{"cdiVersion":"0.5.0","kind":"k8s.device-plugin.nvidia.com/gpu","devices":[]}'
HOOKED = PLAIN.replace("[]", '[{"args":["nvidia-cdi-hook","apply-cuda-memory-limits"]}]')
OF_THE_TOOLKIT = "kind: nvidia.com/gpu\nargs: [apply-cuda-memory-limits]\n"
AS_YAML = "---\nkind: k8s.device-plugin.nvidia.com/gpu\nargs: [apply-cuda-memory-limits]\n"


def facts_of(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
        (root / path).chmod(0o755)
    script = f"root=$1\n{(CONFORMANCE / 'node/facts.sh').read_text()}"
    said = subprocess.run(["sh", "-c", script, "sh", root], capture_output=True, text=True).stdout
    return dict(line.split("=", 1) for line in said.splitlines())


@pytest.mark.parametrize(
    "words", ["NVIDIA Container Toolkit CLI version 1.19.0", "nvidia-ctk v1.19.0 (linux)"]
)
def test_the_toolkits_version_is_read_whatever_words_surround_it(tmp_path, words):
    program = f"#!/bin/sh\necho '{words}'\necho 'commit: 1a2b'\n"
    assert facts_of(tmp_path, {"usr/bin/nvidia-ctk": program})["toolkit"] == "1.19.0"


@pytest.mark.parametrize(
    ("files", "specification", "has_hook"),
    [
        ({f"run/cdi/{OWN_NAME}": HOOKED}, f"run/cdi/{OWN_NAME}", True),
        ({"etc/cdi/any.yaml": AS_YAML}, "etc/cdi/any.yaml", True),
        ({f"run/cdi/{OWN_NAME}": PLAIN, "run/cdi/a.yaml": OF_THE_TOOLKIT}, f"run/cdi/{OWN_NAME}", False),
        ({f"run/cdi/{OWN_NAME}": PLAIN, f"etc/cdi/{OWN_NAME}": HOOKED}, f"run/cdi/{OWN_NAME}", False),
        ({f"run/cdi/{OWN_NAME}": PLAIN, "run/cdi/copy.json": HOOKED}, f"run/cdi/{OWN_NAME}", False),
        ({f"run/cdi/{OWN_NAME}.bak": HOOKED}, None, False),
        ({"run/cdi/other.json": HOOKED.replace('/gpu"', '/gpu-other"')}, None, False),
    ],
)
def test_only_the_hook_in_the_device_plugins_specification_counts(tmp_path, files, specification, has_hook):
    facts = facts_of(tmp_path, files)
    assert facts["cdi_spec"] == (str(tmp_path / specification) if specification else "")
    assert bool(facts["cdi_hook"]) == has_hook
