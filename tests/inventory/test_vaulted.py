"""Which values count as secret, for an inventory that the real Ansible reads in a process of its own."""

import json
import subprocess
import sys

from aliquot.util.masking import MASK
from tests import vault

PROBE = """
import json, sys
from aliquot.inventory.loader import Inventory
from aliquot.util.masking import concealed, masked
variables, _ = Inventory(sys.argv[1]).variables("prod")
print(json.dumps([masked(variables), concealed(sys.argv[2:])]))
"""


def test_a_wholly_encrypted_host_keeps_its_secrets_and_leaves_messages_readable(user, monkeypatch):
    toleration = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
    values = {"daemonsets": {"tolerations": [toleration]}, "site": {"id": "planted-id", "word": "info"}}
    values["site"] |= {"dropped": "{{ omit }}", "password": "sesame"}
    hidden = {
        "aliquot_context": "prod",
        "aliquot_sharing_mode": "HamiCore",
        "aliquot_registry": "mirror.invalid/private",
        "aliquot_queues": [{"name": "team-vision"}],
        "aliquot_gpu_operator_values": values,
    }
    (user.folder / "host_vars").mkdir()
    user.file("host_vars/prod.yml", vault.encrypted(json.dumps(hidden)))
    monkeypatch.setenv(
        "ANSIBLE_VAULT_PASSWORD_FILE", str(user.folder / user.file("password", vault.PASSWORD))
    )
    readable = "prod: info: HamiCore, queue team-vision: untolerated taint nvidia.com/gpu:NoSchedule"
    messages = [readable, "planted-id", "sesame", "mirror.invalid/private"]

    command = [sys.executable, "-c", PROBE, user.inventory(), *messages]
    variables, shown = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))

    assert shown == [readable, MASK, MASK, MASK]
    assert variables["aliquot_gpu_operator_values"]["site"] == dict.fromkeys(("id", "word", "password"), MASK)
