"""The objects that KAI's operator keeps for a Config and for each SchedulingShard."""

from collections.abc import Mapping
from dataclasses import dataclass

import yaml

from aliquot_lab.kube import kinds
from aliquot_lab.kube.kinds import Kind
from aliquot_lab.kube.objects import Json, compact, dig, name_of, new
from aliquot_lab.standins.kai import admission, usage
from aliquot_lab.standins.kai.names import MANAGED_BY
from aliquot_lab.standins.kai.settings import Settings
from aliquot_lab.standins.managed import PROBED, fingerprint
from aliquot_lab.standins.webhooks import CERT_DIR

SECRETS = {
    "admission": "kai-admission-webhook-tls-secret",
    "queue-controller": "queue-webhook-tls-secret",
    "podgroup-controller": "podgroup-webhook-tls-secret",
}
"""The services that answer webhooks, and the Secret that holds each one's certificate."""
ACTIONS = ("allocate", "consolidation", "reclaim", "preempt")


@dataclass(frozen=True)
class Service:
    """One of KAI's services. ``key`` is its section of the Config."""

    name: str
    key: str
    arguments: list[str]
    strategy: str = "RollingUpdate"


def for_config(settings: Settings, bundles: Mapping[str, str]) -> list[Json]:
    """Return the objects for a Config. ``bundles`` has the CA bundle of each service in ``SECRETS``."""
    scheduler_name = ["--scheduler-name", settings.scheduler_name]
    services = [
        Service("admission", "admission", settings.admission_arguments(), "Recreate"),
        Service("binder", "binder", settings.binder_arguments(), "Recreate"),
        Service("pod-grouper", "podGrouper", settings.grouper_arguments()),
        Service("podgroup-controller", "podGroupController", scheduler_name),
        Service("queue-controller", "queueController", ["--metrics-listen-address", ":8080"]),
        Service("node-scale-adjuster", "nodeScaleAdjuster", settings.adjuster_arguments()),
    ]
    objects: list[Json] = []
    for service in services:
        if not settings.get(f"{service.key}.service.enabled", service.key != "nodeScaleAdjuster"):
            continue
        if service.name in SECRETS:
            volume = {"name": "cert", "secret": {"secretName": SECRETS[service.name]}}
            objects += _workload(settings, settings.config, service, {CERT_DIR: volume})
            objects += _webhook_objects(settings, service.name, bundles[service.name])
        else:
            objects += _workload(settings, settings.config, service, {})
    return objects


def reservation_account(settings: Settings) -> Json:
    return new(
        kinds.SERVICE_ACCOUNT, settings.reservation("serviceAccountName"), settings.reservation("namespace")
    )


def for_shard(settings: Settings, shard: Json) -> list[Json]:
    if not settings.get("scheduler.service.enabled", True):
        return []
    name = f"{settings.scheduler_name}-{name_of(shard)}"
    strategy = {"cpu": "binpack", "gpu": "binpack"} | dig(shard, "spec", "placementStrategy", default={})
    within_node = "gpupack" if strategy["gpu"] == "binpack" else "gpuspread"
    plugins: list[Json] = [{"name": "nodeplacement", "arguments": strategy}, {"name": within_node}]
    if dig(shard, "spec", "plugins", "proportion", "enabled", default=True):
        plugins.append({"name": "proportion"})
    wanted = dict.fromkeys(ACTIONS, True) | {"consolidation": "spread" not in strategy.values()}
    actions = [
        name for name in ACTIONS if dig(shard, "spec", "actions", name, "enabled", default=wanted[name])
    ]
    text = yaml.safe_dump({"actions": ", ".join(actions), "tiers": [{"plugins": plugins}]})
    service = Service(name, "scheduler", settings.scheduler_arguments(shard), "Recreate")
    volume = {"name": "config", "configMap": {"name": name}}
    return [
        new(kinds.CONFIG_MAP, name, settings.namespace, owner=shard, data={"config.yaml": text}),
        *_workload(
            settings, shard, service, {"/etc/config": volume}, {"configMapVersion": fingerprint(text)}
        ),
    ]


def _workload(
    settings: Settings,
    owner: Json,
    service: Service,
    volumes: Mapping[str, Json],
    annotations: dict[str, str] | None = None,
) -> list[Json]:
    app = {"app": service.name}
    account = "scheduler" if service.key == "scheduler" else service.name
    container = {
        "name": service.name,
        "image": settings.image(f"{service.key}.service.image"),
        "args": service.arguments,
        "volumeMounts": [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()],
    }
    pod = {
        "serviceAccountName": account,
        "containers": [compact(container) | PROBED],
        "volumes": list(volumes.values()),
        "imagePullSecrets": [
            {"name": name} for name in settings.get("global.additionalImagePullSecrets", [])
        ],
        "affinity": settings.get(f"{service.key}.service.affinity", settings.get("global.affinity")),
        **{
            key: settings.get(f"global.{key}") for key in ("nodeSelector", "tolerations", "priorityClassName")
        },
    }
    spec = {
        "replicas": settings.get("global.replicaCount", 1),
        "strategy": {"type": service.strategy},
        "selector": {"matchLabels": app},
        "template": {"metadata": compact({"labels": app, "annotations": annotations}), "spec": compact(pod)},
    }
    return [
        new(kinds.SERVICE_ACCOUNT, account, settings.namespace, labels={"app": account}),
        new(
            kinds.DEPLOYMENT,
            service.name,
            settings.namespace,
            owner=owner,
            labels=app | MANAGED_BY,
            spec=spec,
        ),
    ]


def _webhook_objects(settings: Settings, service: str, bundle: str) -> list[Json]:
    namespace, owner = settings.namespace, settings.config

    def webhook(name: str, path: str, subject: Kind, *operations: str) -> Json:
        rule = {
            "apiGroups": [subject.group],
            "apiVersions": [subject.api_version.rpartition("/")[2]],
            "resources": [subject.plural],
            "operations": list(operations),
        }
        target = {"name": service, "namespace": namespace, "path": path}
        return {
            "name": name,
            "clientConfig": {"service": target, "caBundle": bundle},
            "rules": [rule],
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }

    def configuration(kind: Kind, name: str, entry: Json) -> Json:
        return new(kind, name, owner=owner, webhooks=[entry])

    ports = [{"name": "webhook", "port": 443, "targetPort": 9443}]
    objects = [
        new(
            kinds.SERVICE,
            service,
            namespace,
            owner=owner,
            spec={"selector": {"app": service}, "ports": ports},
        )
    ]
    if service == "admission":
        name, scope = f"admission.{namespace}.svc", _pod_scope(settings)
        mutating = webhook(name, admission.MUTATE, kinds.POD, "CREATE") | scope
        mutating["reinvocationPolicy"] = "IfNeeded"
        validating = webhook(name, admission.VALIDATE, kinds.POD, "CREATE", "UPDATE") | scope
        objects.append(configuration(kinds.MUTATING_WEBHOOKS, "mutating-kai-admission", mutating))
        objects.append(configuration(kinds.VALIDATING_WEBHOOKS, "validating-kai-admission", validating))
    elif service == "queue-controller":
        entry = webhook(
            "queue-validation.kai.scheduler", usage.VALIDATE_QUEUE, kinds.QUEUE, "CREATE", "UPDATE"
        )
        objects.append(configuration(kinds.VALIDATING_WEBHOOKS, "kai-queue-validation-v2", entry))
    else:
        name = "podgroup-validation.kai.scheduler"
        entry = webhook(name, usage.VALIDATE_POD_GROUP, kinds.POD_GROUP, "CREATE", "UPDATE")
        objects.append(configuration(kinds.VALIDATING_WEBHOOKS, "kai-podgroup-validation-v2alpha2", entry))
    return objects


def _pod_scope(settings: Settings) -> Json:
    exempt = {
        "key": "kubernetes.io/metadata.name",
        "operator": "NotIn",
        "values": ["kube-system", settings.namespace],
    }
    namespaces = {"matchLabels": settings.get("global.namespaceLabelSelector"), "matchExpressions": [exempt]}
    ours = f"object.spec.schedulerName == '{settings.scheduler_name}'"
    return {
        "namespaceSelector": compact(namespaces),
        "objectSelector": compact({"matchLabels": settings.get("global.podLabelSelector")}),
        "matchConditions": [{"name": "scheduler-name-match", "expression": ours}],
    }
