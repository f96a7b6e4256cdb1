"""The stand-ins' CRDs. A field is typed where a user's mistake in it matters; the rest is left open."""

from aliquot_lab.kube import kinds
from aliquot_lab.kube.kinds import Kind
from aliquot_lab.kube.objects import Json, new
from aliquot_lab.standins.kai.names import MODES, V18
from aliquot_lab.versions import Version

STRING, NUMBER, INTEGER, BOOLEAN = ({"type": name} for name in ("string", "number", "integer", "boolean"))
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
STRING_MAP = {"type": "object", "additionalProperties": STRING}


def closed(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def open_with(**properties: Json) -> Json:
    return ANYTHING | {"properties": properties}


def definition(kind: Kind, spec: Json = ANYTHING, *, scope: str = "Cluster", **constraints: object) -> Json:
    version = {
        "name": kind.api_version.partition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": closed(spec=spec, status=ANYTHING) | constraints},
    }
    names = {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower()}
    body = {"group": kind.group, "scope": scope, "names": names, "versions": [version]}
    return new(kinds.CRD, kind.crd_name, spec=body)


def gpu_operator(version: Version) -> list[Json]:
    operand = open_with(
        enabled=BOOLEAN, version=STRING, env={"type": "array", "items": closed(name=STRING, value=STRING)}
    )
    paths = {"rootFS": STRING, "driverInstallDir": STRING}
    if version >= (26, 7):
        paths["kubeletRootDir"] = STRING
    spec = open_with(
        cdi=closed(enabled=BOOLEAN, default=BOOLEAN, nriPluginEnabled=BOOLEAN),
        hostPaths=closed(**paths),
        **dict.fromkeys(("driver", "toolkit", "devicePlugin", "gfd", "dcgmExporter", "migManager"), operand),
    )
    return [definition(kinds.CLUSTER_POLICY, spec)]


def fractioning(version: Version) -> list[Json]:
    def rule(expression: str, message: str) -> Json:
        return {"x-kubernetes-validations": [{"rule": expression, "message": message}]}

    agent = open_with(
        failOpen=BOOLEAN | {"default": False},
        retroactiveEnforcement=BOOLEAN | {"default": True},
        criSocketPath=STRING | {"default": "/run/containerd/containerd.sock"},
    )
    selector = STRING_MAP | rule("self == oldSelf", "nodeSelector is immutable")
    mpsd = closed(logLevel=STRING, **({"resources": ANYTHING} if version >= (0, 1, 9) else {}))
    spec = open_with(nodeSelector=selector, fractioningAgent=agent, mpsDaemon=mpsd)
    spec["required"] = ["nodeSelector"]
    named_default = rule("self.metadata.name == 'default'", "the name must be default")
    return [definition(kinds.FRACTIONING_CONFIG, spec, **named_default)]


def kai(version: Version) -> list[Json]:
    share = closed(quota=NUMBER, limit=NUMBER, overQuotaWeight=NUMBER)
    queue = closed(
        displayName=STRING,
        parentQueue=STRING,
        priority=INTEGER,
        preemptMinRuntime=STRING,
        reclaimMinRuntime=STRING,
        resources=closed(gpu=share, cpu=share, memory=share),
    )
    shared = open_with(gpuSharingMode=STRING | {"enum": list(MODES)}) if version >= V18 else ANYTHING
    config = open_with(admission=open_with(gpuSharing=BOOLEAN), **{"global": shared})
    return [
        definition(kinds.QUEUE, queue),
        definition(kinds.POD_GROUP, scope="Namespaced"),
        definition(kinds.BIND_REQUEST, scope="Namespaced"),
        definition(kinds.KAI_CONFIG, config),
        definition(kinds.SHARD),
        definition(kinds.TOPOLOGY),
    ]
