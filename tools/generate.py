"""Write the files that restate a definition held elsewhere. A test fails when one is stale.

Run it as `make generate`.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import yaml

from aliquot.cluster.causes import KnownCause
from aliquot.deploy.preflight.rules import RULES
from aliquot.model import schema
from aliquot.model.spec import COMPONENTS
from aliquot.resources import CHARTS, ROOT, SCHEMAS
from aliquot.suite.declaration import CheckScope
from aliquot.suite.guarantees import EVERY_MODE, SHARING
from aliquot.suite.runner import catalogue
from aliquot.upstream.platforms import NODE_IMAGES, PLATFORMS
from aliquot.util.trees import Tree
from tools.reference import NOTICE
from tools.reference.modules import module_page
from tools.reference.readmes import chart_readme, role_readme

EVERY_ROLE = ("aliquot_context", "aliquot_kubeconfig", "aliquot_pins", "aliquot_sharing_mode")
_PLANNING = ("aliquot_allow", "aliquot_waive", "aliquot_timeout")
ROLE_PREFIXES = {
    "preflight": ("aliquot_",),
    **{name: (f"aliquot_{name}_", *_PLANNING) for name in COMPONENTS},
    "gpu_operator": ("aliquot_gpu_operator_", "aliquot_driver_version", *_PLANNING),
    "kai_scheduler": ("aliquot_kai_scheduler_", "aliquot_block_nvidia_visible_devices", *_PLANNING),
    # `unchanged` has no argument spec: checking one costs a fork, and its first task checks every variable.
    "sharing_mode": _PLANNING,
    "gpu_pools": ("aliquot_pool", *_PLANNING),
    "tenancy": ("aliquot_queue", "aliquot_retired_queues", *_PLANNING),
    "conformance": (
        "aliquot_conformance_",
        "aliquot_report_dir",
        "aliquot_probe_image",
        "aliquot_proof_max_age",
        "aliquot_required_coverage",
        "aliquot_skip_checks",
    ),
    "survey": ("aliquot_survey",),
    "uninstall": ("aliquot_uninstall", "aliquot_allow", "aliquot_timeout"),
}
ANSIBLE_TYPES = {"string": "str", "integer": "int", "boolean": "bool", "array": "list", "object": "dict"}
ANSIBLE_TYPES["number"] = "str"  # Ansible's float would refuse 95%, and its str takes a number
INVENTORY_SCHEMA = SCHEMAS / "inventory.json"


def inventory_schema() -> str:
    """Return the inventory schema with the names of platforms and node images brought up to date."""
    document = json.loads(INVENTORY_SCHEMA.read_text())
    for variable, names in (("aliquot_platform", PLATFORMS), ("aliquot_node_image", NODE_IMAGES)):
        document["properties"][variable]["enum"] = ["auto", *sorted(names)]
    return json.dumps(document, indent=2) + "\n"


def platforms_page(page: Path) -> str:
    """Return the page on platforms with the rows of its first table brought up to date."""
    rows = ""
    for name, each in sorted(PLATFORMS.items()):
        marks = {"version": each.version_mark, "node labels": each.label_mark, "API groups": each.api_group}
        rows += f"| `{name}` | {', '.join(how for how, mark in marks.items() if mark)} | {each.effect} |\n"
    return re.sub(r"(?<=---\|\n)(\|.*\n)*", lambda _: rows, page.read_text(), count=1)


def causes_page(page: Path) -> str:
    """Return the page on causes with the rows of its table of causes brought up to date."""
    rows = "".join(
        f"| `{each.link}` | `{each.id}` | {each.title} | {each.fix.format(node='NODE')} |\n"
        for each in KnownCause
    )
    return re.sub(
        r"(?<=\| Fix \|\n\|---\|---\|---\|---\|\n)(\|.*\n)*", lambda _: rows, page.read_text(), count=1
    )


def variables() -> Tree:
    """Return each variable's schema, with its reference resolved."""
    properties: Tree = schema.resolved("inventory")["properties"]
    return properties


def meaning(name: str, entry: Tree) -> str:
    required = "Required. " if name in schema.load("inventory")["required"] else ""
    choices = f" One of {', '.join(entry['enum'])}." if "enum" in entry else ""
    return f"{required}{entry['description']}{choices}"


def role_option(name: str, entry: Tree) -> Tree:
    """Return a variable's entry in an argument spec. It has no `choices`, which Ansible would match by case."""
    elements = {"elements": ANSIBLE_TYPES[entry["items"].get("type", "string")]} if "items" in entry else {}
    return {
        "type": ANSIBLE_TYPES[entry.get("type", "string")],
        **elements,
        "description": meaning(name, entry),
    }


def argument_specs(role: str) -> str:
    """Return the role's argument spec. Ansible checks only types; the schema checks the rest, all at once."""
    options = {
        name: role_option(name, entry)
        for name, entry in variables().items()
        if name in EVERY_ROLE or name.startswith(ROLE_PREFIXES[role])
    }
    summary = yaml.safe_load((ROOT / "roles" / role / "meta" / "main.yml").read_text())["galaxy_info"][
        "description"
    ]
    document = {"argument_specs": {"main": {"short_description": summary, "options": options}}}
    return (
        f"---\n# {NOTICE} from the inventory schema.\n{yaml.safe_dump(document, sort_keys=False, width=100)}"
    )


def tenancy_schema() -> str:
    shared = schema.load("inventory")["$defs"]
    queue = shared["queue"] | {
        "properties": {
            key: value for key, value in shared["queue"]["properties"].items() if key != "namespaces"
        }
    }
    texts = {"type": "object", "additionalProperties": {"type": "string"}}
    names = {"type": "array", "items": {"$ref": "#/$defs/name"}}
    binding = {
        "action": {"enum": [*variables()["aliquot_queue_binding"]["enum"], False]},
        "defaultQueueIsOpen": {"type": "boolean"},
        "stackNamespaces": names,
        "exemptNamespaces": names,
        "schedulerName": {"$ref": "#/$defs/dns_name"},
        "queueLabel": {"$ref": "#/$defs/label_key"},
        "nodePoolLabel": {"$ref": "#/$defs/label_key"},
    }
    manifest = {
        "type": "object",
        "required": ["name", "spec"],
        "additionalProperties": False,
        "properties": {
            "name": {"$ref": "#/$defs/queue_name"},
            "labels": texts,
            "annotations": texts,
            "spec": {"type": "object", "required": ["resources"]},
        },
    }
    document = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": f"{NOTICE} from the inventory schema.",
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "global": {"type": "object"},
            "queues": {"type": "array", "items": queue},
            "manifests": {"type": "array", "items": manifest},
            "binding": {"type": "object", "additionalProperties": False, "properties": binding},
        },
        "definitions": {
            name: shared[name]
            for name in ("queue_name", "duration", "gpus", "cores", "bytes", "name", "dns_name", "label_key")
        },
    }
    return json.dumps(document, indent=2).replace("#/$defs/", "#/definitions/") + "\n"


def pools_schema() -> str:
    shared = schema.load("inventory")["$defs"]
    name = {"$ref": "#/$defs/name"}
    names = {"type": "array", "items": name}
    pool = shared["pool"] | {
        "if": {"properties": {"kind": {"const": "time_sliced"}}},
        "then": {"required": ["replicas"]},
        "else": {"properties": dict.fromkeys(("replicas", "profile", "karpenter"), False)},
    }

    def section(**properties: Tree) -> Tree:
        return {"type": "object", "additionalProperties": False, "properties": properties}

    document = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": f"{NOTICE} from the inventory schema.",
        **section(
            pools={"type": "array", "items": pool},
            profiles=section(create={"type": "boolean"}, namespace=name),
            policy=section(
                action={"enum": [*variables()["aliquot_pool_policy"]["enum"], False]},
                sharingMode={"enum": variables()["aliquot_sharing_mode"]["enum"]},
                stackNamespaces=names,
                exemptNamespaces=names,
            ),
            **{"global": {"type": "object"}},
        ),
        "definitions": {key: shared[key] for key in ("name", "label_key", "label_value", "taint")},
    }
    return json.dumps(document, indent=2).replace("#/$defs/", "#/definitions/") + "\n"


def variables_page() -> Iterator[str]:
    yield f"# Variables\n\n<!-- {NOTICE} from src/aliquot/schemas/inventory.json. -->\n"
    yield "Each host of the group `gpu_clusters` is one cluster. Relative paths start at the inventory's folder."
    yield "A name that nearly matches one of these is an error, and any other that starts with `aliquot_` a warning."
    yield "For completion in an editor, point it at"
    yield "`src/aliquot/schemas/inventory.json`.\n"
    yield "| Variable | Default | Meaning |\n|---|---|---|"
    for name, entry in variables().items():
        default = entry.get("default")
        shown = "" if default in (None, [], {}) else f"`{json.dumps(default).strip(chr(34))}`"
        yield f"| `{name}` | {shown} | {meaning(name, entry)} |"
    yield "\n## Keys of `aliquot_allow`\n\n| Key | Value |\n|---|---|"
    for key, entry in variables()["aliquot_allow"]["properties"].items():
        yield f"| `{key}` | {entry['description']} |"
    yield "\n[Queues](../how-to/queues.md) and [Pools](../how-to/pools.md) describe the"
    yield "entries of `aliquot_queues` and `aliquot_pools`."


def rules_page() -> Iterator[str]:
    yield f"# Preflight rules\n\n<!-- {NOTICE} from src/aliquot/deploy/preflight. -->\n"
    yield "Preflight reports every blocker at once, by pool, before anything is written. To pass over a rule, give"
    yield "its id and your reason in `aliquot_waive`. `aliquot validate` runs the offline rules too, and of a"
    yield "partly offline one all that the inventory alone shows.\n"
    yield "| Id | Holds when | |\n|---|---|---|"
    for name, rule in sorted(RULES.items()):
        marks = [
            rule.offline and ("partly offline" if rule.reads_cluster else "offline"),
            not rule.waivable and "no waiver",
        ]
        yield f"| `{name}` | {rule.claim} | {', '.join(mark for mark in marks if mark)} |"


def checks_page() -> Iterator[str]:
    yield f"# Checks\n\n<!-- {NOTICE} from conformance/. -->\n"
    yield "Every check of the [conformance suite](../how-to/conformance.md), in the order in which they run."
    yield "A check is also in each wider profile. Where it does not apply, its outcome is `not_applicable`."
    yield "The severity decides which [alert](../how-to/nightly.md#alerts) a failure raises."
    for area, checks in groupby(catalogue.checks(), key=lambda check: check.area):
        yield f"\n## {area}\n\n| Id | Claim | Applies to | Profile | Runs on | Severity |\n|---|---|---|---|---|---|"
        for check in checks:
            modes = {EVERY_MODE: "every mode", SHARING: "sharing modes"}.get(
                check.modes, ", ".join(sorted(check.modes))
            )
            terms = [modes, check.needs, check.opt_in and f"`--opt-in {check.opt_in}`"]
            claim = check.claim + " It only measures, and cannot fail." * check.only_measures
            is_on_nodes = check.scope is not CheckScope.CLUSTER
            where = f"{check.scope}; needs {check.gpu_need}" if is_on_nodes else check.scope
            applies = "; ".join(filter(None, terms))
            yield f"| `{check.id}` | {claim} | {applies} | {check.profile} | {where} | {check.severity} |"


def role_options(folder: Path) -> Tree:
    """Return the options of a role's argument spec. A role that has none takes what every role does."""
    if folder.name in ROLE_PREFIXES:
        text = argument_specs(folder.name)
    elif (path := folder / "meta/argument_specs.yml").exists():
        text = path.read_text()
    else:
        return {name: role_option(name, variables()[name]) for name in EVERY_ROLE}
    options: Tree = yaml.safe_load(text)["argument_specs"]["main"]["options"]
    return options


def requirements() -> str:
    """Return requirements.txt, for ansible-builder and for a collection that is installed without the wheel."""
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lines = [
        f"# {NOTICE} from pyproject.toml.",
        *(each for each in needed if not each.startswith("ansible-core")),
    ]
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    return {
        **{
            ROOT / "roles" / role / "meta" / "argument_specs.yml": argument_specs(role)
            for role in ROLE_PREFIXES
        },
        ROOT / "charts" / "gpu-tenancy" / "values.schema.json": tenancy_schema(),
        ROOT / "charts" / "gpu-pools" / "values.schema.json": pools_schema(),
        **{
            ROOT / "plugins" / "modules" / plugin.name: module_page(plugin)
            for plugin in (ROOT / "plugins" / "action").glob("*.py")
        },
        **{role / "README.md": role_readme(role, role_options(role)) for role in (ROOT / "roles").iterdir()},
        **{chart / "README.md": chart_readme(chart) for chart in CHARTS.iterdir()},
        INVENTORY_SCHEMA: inventory_schema(),
        ROOT / "docs/how-to/platforms.md": platforms_page(ROOT / "docs/how-to/platforms.md"),
        ROOT / "docs/concepts/causes.md": causes_page(ROOT / "docs/concepts/causes.md"),
        ROOT / "requirements.txt": requirements(),
        ROOT / "docs/reference/variables.md": "\n".join(variables_page()) + "\n",
        ROOT / "docs/reference/preflight.md": "\n".join(rules_page()) + "\n",
        ROOT / "docs/reference/checks.md": "\n".join(checks_page()) + "\n",
    }


if __name__ == "__main__":
    INVENTORY_SCHEMA.write_text(inventory_schema())  # first, since most of the others are drawn from it
    schema.load.cache_clear()
    schema.resolved.cache_clear()
    for path, text in generated().items():
        path.write_text(text)
