"""Resolves a container's environment and arguments as a kubelet does."""

import base64
import json
import re
from collections.abc import Mapping

from aliquot_lab.kube.client import Client
from aliquot_lab.kube.kinds import CONFIG_MAP, SECRET, Kind
from aliquot_lab.kube.objects import Json, dig, name_of, namespace_of
from aliquot_lab.node.host import CannotCreate

CONFIG_ERROR = "CreateContainerConfigError"


def pod_field(pod: Json, path: str) -> str:
    """Return a downward API field, such as ``spec.nodeName`` or ``metadata.annotations['key']``."""
    if subscript := re.fullmatch(r"metadata\.(\w+)\['(.+)'\]", path):
        return str(dig(pod, "metadata", *subscript.groups(), default=""))
    value = dig(pod, *path.split("."), default="")
    if isinstance(value, dict):
        return "\n".join(f"{key}={json.dumps(text)}" for key, text in sorted(value.items()))
    return str(value)


def contents(source: Json) -> dict[str, bytes]:
    """Return the entries of a ConfigMap or a Secret."""
    encoded = source.get("data" if source["kind"] == SECRET.name else "binaryData") or {}
    plain = {} if source["kind"] == SECRET.name else source.get("data") or {}
    decoded = {key: base64.b64decode(value) for key, value in encoded.items()}
    return decoded | {key: value.encode() for key, value in plain.items()}


def expand(text: str, env: Mapping[str, str]) -> str:
    """Replace ``$(NAME)`` where NAME is set, and ``$$`` with a dollar sign."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda match: env.get(match[1], match[0]) if match[1] else "$", text)


async def resolve(api: Client, pod: Json, container: Json) -> dict[str, str]:
    """Return a container's environment. It asks the server, as a cache may lack what the binder just wrote."""
    fetched: dict[tuple[Kind, str], Json | None] = {}

    async def entries(kind: Kind, ref: Json) -> dict[str, str]:
        key = kind, ref["name"]
        if key not in fetched:
            fetched[key] = await api.get(kind, ref["name"], namespace_of(pod))
        if source := fetched[key]:
            return {name: value.decode(errors="replace") for name, value in contents(source).items()}
        if ref.get("optional"):
            return {}
        raise CannotCreate(CONFIG_ERROR, f'{kind.name.lower()} "{ref["name"]}" not found')

    env = {"HOSTNAME": name_of(pod)}
    for bulk in container.get("envFrom", []):
        kind, ref = (SECRET, bulk["secretRef"]) if "secretRef" in bulk else (CONFIG_MAP, bulk["configMapRef"])
        env |= {bulk.get("prefix", "") + key: value for key, value in (await entries(kind, ref)).items()}
    for variable in container.get("env", []):
        source = variable.get("valueFrom", {})
        if "fieldRef" in source:
            env[variable["name"]] = pod_field(pod, source["fieldRef"]["fieldPath"])
        elif ref := source.get("configMapKeyRef") or source.get("secretKeyRef"):
            kind = SECRET if "secretKeyRef" in source else CONFIG_MAP
            if (value := (await entries(kind, ref)).get(ref["key"])) is not None:
                env[variable["name"]] = value
            elif not ref.get("optional"):
                where = f"{kind.name} {namespace_of(pod)}/{ref['name']}"
                raise CannotCreate(CONFIG_ERROR, f"couldn't find key {ref['key']} in {where}")
        else:
            env[variable["name"]] = expand(variable.get("value", ""), env)
    return env
