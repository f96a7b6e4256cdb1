"""Which values count as secret, for an inventory that the real Ansible reads in a process of its own."""

import json
import subprocess
import sys
from textwrap import indent

from aliquot.util.masking import MASK
from tests import vault

PROBE = """
import json, sys
from aliquot.inventory.loader import Inventory
from aliquot.util.masking import concealed, masked
inventory = Inventory(sys.argv[1])
inventory.examine("prod")
print(json.dumps([masked(inventory.variables("prod")[0]), concealed(json.loads(sys.argv[2]))]))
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

    command = [sys.executable, "-c", PROBE, user.inventory(), json.dumps(messages)]
    variables, shown = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))

    assert shown == [readable, MASK, MASK, MASK]
    assert variables["aliquot_gpu_operator_values"]["site"] == dict.fromkeys(("id", "word", "password"), MASK)


def test_a_vaulted_common_word_leaves_consent_and_reports_usable(user, monkeypatch):
    words = [
        "true",
        "1",
        "vision",
        "aliquot",
        "queue",
        "deny",
        "HamiCore",
        "2026",
        "memory",
        "passed",
        "8443",
    ]
    values = "".join(
        f"  k{number}: !vault |\n{indent(vault.encrypted(word), '    ')}" for number, word in enumerate(words)
    )
    (user.folder / "host_vars").mkdir()
    user.file("host_vars/prod.yml", f"aliquot_kai_scheduler_values:\n{values}")
    monkeypatch.setenv(
        "ANSIBLE_VAULT_PASSWORD_FILE", str(user.folder / user.file("password", vault.PASSWORD))
    )
    inventory = user.inventory(pins="2026-12", queues=[{"name": "vision", "namespaces": ["vision-prod"]}])
    whole = {
        "consent": "aliquot_allow: {queue_retirement: vision, queue_binding: deny}",
        "namespaces": ["vision-prod"],
        "pins": "2026-12",
        "mode": "HamiCore",
        "started": "2026-12-31T08:00:00+00:00",
        "cluster_uid": "0a1b2c3d-8443-4e5f-8a9b-0c1d2e3f4a5b",
        "checks": [
            {"id": "memory.past-share", "outcome": "passed", "message": "Run aliquot why: 1 is true."}
        ],
    }
    documents = [whole, {"message": "passed at :8443"}]

    command = [sys.executable, "-c", PROBE, inventory, json.dumps(documents)]
    variables, shown = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))

    assert shown == [whole, {"message": f"{MASK} at :{MASK}"}]
    assert set(variables["aliquot_kai_scheduler_values"].values()) == {MASK}
