"""Plants a secret in an inventory by each route that users take."""

import base64
import json
from textwrap import indent

from ansible.parsing.vault import VaultLib, VaultSecret

PASSWORD = "open sesame"
ROUTES = (
    *("inline", "referenced", "joined", "encoded", "in-a-file", "in-a-mapping", "in-a-list", "by-name"),
    *(
        "by-hostvars",
        "by-lookup",
        "second-line",
        "in-a-values-variable",
        "after-option",
        "with-equals",
        "in-a-url",
    ),
)
VAULT_ROUTES = ROUTES[:-3]
NUMBER = 73519


def secret(route, generation=1):
    return f"planted-{route}-{generation}"


def encrypted(text):
    return VaultLib([("default", VaultSecret(PASSWORD.encode()))]).encrypt(text).decode()


def plant(folder, host="lab", generation=1):
    """Write variables beside the inventory in `folder`, and return the file that has the vault's password.

    No key says that it holds a secret. `kept` is in clear, beside the secrets, and must stay readable.
    """
    planted = {route: secret(route, generation) for route in ROUTES}

    def inline(route, depth):
        return "!vault |\n" + indent(encrypted(planted[route]), " " * depth)

    (variables := folder / "host_vars" / host).mkdir(parents=True, exist_ok=True)
    (folder / "licence.vault").write_text(encrypted(planted["by-lookup"]))
    vaulted = {
        "vault_one": planted["in-a-file"],
        "vault_two": planted["encoded"],
        "vault_three": planted["by-name"],
        "vault_four": planted["by-hostvars"],
        "vault_lines": f"first line\n{planted['second-line']}\n",
        "vault_number": NUMBER + generation,
        "vault_mapping": {"a": planted["in-a-mapping"], "b": ["NoSchedule", planted["in-a-list"]]},
        "aliquot_gpu_fractioning_values": {"site": {"note": planted["in-a-values-variable"]}},
    }
    (variables / "vault.yml").write_text(encrypted(json.dumps(vaulted)))
    (variables / "main.yml").write_text(f"""
login: {inline("referenced", 2)}
part: {inline("joined", 2)}
shared:
  kept: readable-through-a-template
  encoded: "{{{{ vault_two | b64encode }}}}"
aliquot_kai_scheduler_values:
  site:
    kept: readable-beside-secrets
    inline: {inline("inline", 6)}
    referenced: "{{{{ login }}}}"
    joined: "id-{{{{ part }}}}-eu"
    file: "{{{{ vault_one }}}}"
    number: "{{{{ vault_number }}}}"
    lines: "{{{{ vault_lines }}}}"
    mapping: "{{{{ shared | combine(vault_mapping) }}}}"
    named: "{{{{ lookup('vars', 'vault_' + 'three') }}}}"
    theirs: "{{{{ hostvars[inventory_hostname].vault_four }}}}"
    read: "{{{{ lookup('file', inventory_dir + '/licence.vault') }}}}"
    args: [--verbose, --password, {planted["after-option"]}, --api-key={planted["with-equals"]}, --port, "8443"]
    relay: https://me:{planted["in-a-url"]}@relay.invalid/
""")
    (password := folder / "vault-password").write_text(PASSWORD)
    return password


def leaks(traces, routes=ROUTES):
    """Return the name of each trace that has a planted secret, with that secret. Ansible folds long lines."""
    planted = [secret(route, generation) for route in routes for generation in (1, 2)]
    planted += [base64.b64encode(each.encode()).decode().rstrip("=") for each in planted]
    unfolded = {name: "".join(text.split()) for name, text in traces.items()}
    return [(name, each) for name, text in unfolded.items() for each in planted if each in text]
