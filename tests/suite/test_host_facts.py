"""What facts.sh reads of a host's CDI specifications, on a folder that stands for the host."""

import subprocess

import pytest

from aliquot.resources import CONFORMANCE

OWN_NAME = "k8s.device-plugin.nvidia.com-gpu.json"
PLAIN = '{"cdiVersion":"0.5.0","kind":"k8s.device-plugin.nvidia.com/gpu","devices":[]}'
HOOKED = PLAIN.replace("[]", '[{"args":["nvidia-cdi-hook","apply-cuda-memory-limits"]}]')
OF_THE_TOOLKIT = "kind: nvidia.com/gpu\nargs: [apply-cuda-memory-limits]\n"
AS_YAML = "---\nkind: k8s.device-plugin.nvidia.com/gpu\nargs: [apply-cuda-memory-limits]\n"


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
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    script = f"root=$1\n{(CONFORMANCE / 'node/facts.sh').read_text()}"
    said = subprocess.run(["sh", "-c", script, "sh", tmp_path], capture_output=True, text=True).stdout
    facts = dict(line.split("=", 1) for line in said.splitlines())
    assert facts["cdi_spec"] == (str(tmp_path / specification) if specification else "")
    assert bool(facts["cdi_hook"]) == has_hook
